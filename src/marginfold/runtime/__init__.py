"""How code is compiled and run: the Numba cache, threads and interruption."""

"""List the few rows that a vector loop has marked."""

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import inner_jit

# Near an optimum, few runs of this many rows hold one that has changed or is free.
_RUN = 16


@inner_jit
def list_marked(marks: Array, out: Array) -> int:
    """List the places whose marks are not zero, move those marks to the front, and count them.

    This cannot use vector lanes, so it passes over whole runs of zeros, which can.
    """
    count = np.uintp(0)
    for start in range(0, len(marks), _RUN):
        first, n_marked = np.uintp(start), 0
        if start + _RUN <= len(marks):
            for k in range(_RUN):
                n_marked += marks[first + np.uintp(k)] != 0.0
            if not n_marked:
                continue
        for k in range(first, np.uintp(min(start + _RUN, len(marks)))):
            mark = marks[k]
            out[count], marks[count] = k, mark
            count += np.uintp(mark != 0.0)
    return np.intp(count)  # type: ignore[return-value]

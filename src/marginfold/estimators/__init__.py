"""The scikit-learn interface: validation and labels around the solvers."""

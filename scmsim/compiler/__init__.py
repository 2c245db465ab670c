"""From Python functions to cached machine code. Only this package knows numba's internals."""

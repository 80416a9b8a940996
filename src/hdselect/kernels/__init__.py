"""The lowest layer: Numba-compiled arithmetic on plain arrays."""

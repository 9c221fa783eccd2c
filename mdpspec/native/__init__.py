"""Machine code for kernels: Numba compiles it once, and later runs load it without Numba."""

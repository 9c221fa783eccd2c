"""What every stage may need: diagnostics, limits, files, threads and compiled kernels."""

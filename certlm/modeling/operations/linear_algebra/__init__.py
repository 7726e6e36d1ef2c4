"""Sparse matrices, linear solves, matrix functions and Fourier transforms on traced arrays."""

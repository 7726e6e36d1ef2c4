"""The traced implementations of NumPy, SciPy and formula operations."""

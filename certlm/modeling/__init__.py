"""From formulas and NumPy functions to a problem."""

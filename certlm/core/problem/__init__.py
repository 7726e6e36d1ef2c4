"""A problem as graphs and exact numbers, with no user code."""

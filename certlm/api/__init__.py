"""The entry points that run the solver."""

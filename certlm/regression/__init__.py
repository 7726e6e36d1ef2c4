"""Regression of bounds against a stored baseline."""

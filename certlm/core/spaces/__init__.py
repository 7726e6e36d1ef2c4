"""Hilbert spaces: inner products and their enclosures."""

"""Candidates for problems on functions."""

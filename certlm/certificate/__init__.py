"""Certificates: writing them, and proving them again."""

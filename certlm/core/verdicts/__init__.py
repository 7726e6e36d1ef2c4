"""Verdicts on lemmas, on the theorem, on certificate claims and on external iterates."""

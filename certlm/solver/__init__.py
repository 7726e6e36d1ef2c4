"""Precision and truncation control around the loop. Nothing here is trusted."""

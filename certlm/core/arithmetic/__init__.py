"""Exact numbers, ball vectors and matrices, verified solves, and outward rounding."""

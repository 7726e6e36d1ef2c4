"""Benchmarks of certlm against baselines: `python -m benchmarks [NAME...]`.

docs/development/benchmarks.md describes the method.
"""

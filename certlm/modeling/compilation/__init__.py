"""Compiles the fields of a Problem, given as formulas, functions or arrays, to graphs."""

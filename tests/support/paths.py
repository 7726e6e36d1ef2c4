"""Directories of test data."""

from pathlib import Path

CASES_DIRECTORY = Path(__file__).parents[1] / "cases"
VERSION_1_DIRECTORY = Path(__file__).parents[1] / "version_1"

"""Runs every Python example of the manual of certlm 0.1.0 (commit e4a80ef). Never edit the files in examples/.

Each file holds the Python blocks of one page, with the input files and commands that they depend on.
"""

from pathlib import Path

import pytest

from tests.support.markdown_examples import parse_code_blocks, run_examples

EXAMPLE_FILES = sorted(Path(__file__).parent.glob("examples/*.txt"))


def test_no_python_example_is_missing():
    assert sum(block[0] == "python" for path in EXAMPLE_FILES for block in parse_code_blocks(path)) == 16


@pytest.mark.parametrize("example_file", EXAMPLE_FILES, ids=lambda path: path.stem)
def test_released_examples_run(example_file, tmp_path, monkeypatch):
    assert run_examples(example_file, tmp_path, monkeypatch) > 0

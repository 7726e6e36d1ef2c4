"""Runs the code blocks of a Markdown page. docs/development/testing.md describes the block types."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks import nist


def parse_code_blocks(page):
    """Return (language, attributes, body) for each fenced code block of `page`."""
    return re.findall(r"^```(\w+)(.*)\n((?s:.*?))^```$", page.read_text(encoding="utf-8"), re.MULTILINE)


def normalize_whitespace(text):
    return " ".join(text.split())


def prepare_requirements(attributes):
    """Copy each nist=FILE to the working directory. Return False if the data or a needs=MODULE is absent."""
    for file_name in re.findall(r"nist=(\S+)", attributes):
        if not nist.get_data_directory().is_dir():
            return False
        shutil.copy(nist.get_data_directory() / file_name, file_name)
    return all(map(importlib.util.find_spec, re.findall(r"needs=(\w+)", attributes)))


def run_console_block(body):
    for command, expected_output in re.findall(r"^\$ (.*)\n((?:[^$\n].*\n|\n)*)", body, re.MULTILINE):
        process = subprocess.run(command, shell=True, capture_output=True, text=True)
        output = process.stdout + process.stderr
        assert process.returncode == int(command.partition("# exits ")[2] or 0), f"{command}\n{output}"
        for fragment in re.split(r"\n|\.\.\.", expected_output):
            assert normalize_whitespace(fragment) in normalize_whitespace(output), command


def run_examples(page, working_directory, monkeypatch):
    """Run the code blocks of `page` in order, in one namespace. Return the number of executed blocks."""
    monkeypatch.chdir(working_directory)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    namespace = {"__name__": "__main__"}
    executed_count = 0
    for language, attributes, body in parse_code_blocks(page):
        if title := re.search(r'title="(.*)"', attributes):
            Path(title[1]).write_text(body, encoding="utf-8")
        elif language == "console":
            run_console_block(body)
            executed_count += 1
        elif language == "python" and prepare_requirements(attributes):
            exec(compile(body, str(page), "exec"), namespace)
            executed_count += 1
    return executed_count

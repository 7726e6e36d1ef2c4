"""Markdown rendering of the results table, and its update in the documentation."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from mpmath.libmp import BACKEND

from benchmarks.compare import BenchmarkCase, Result

BEGIN, END = "<!-- table: begin -->", "<!-- table: end -->"
HEADER = "| Row | Work | Against | certlm | Baseline | Ratio | Target | Result | Notes |\n" + "|---" * 9 + "|"


def format_row(case: BenchmarkCase, result: Result) -> str:
    values = (result.value, result.baseline, result.ratio)
    cells = [case.name, case.title, case.baseline_title, *values, case.target, result.verdict, result.note]
    return f"| {' | '.join(cells)} |"


def describe_machine() -> str:
    cpuinfo_path = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", cpuinfo_path.read_text()) if cpuinfo_path.exists() else []
    libraries = ", ".join(f"{name} {version(name)}" for name in ("python-flint", "numpy", "scipy", "mpmath"))
    hardware = f"{models[0] if models else platform.machine()}, {os.cpu_count()} cores, {platform.system()}"
    return f"{hardware}; Python {platform.python_version()}, {libraries} ({BACKEND} backend)"


def update_page(page_path: Path, ordered_cases: list[BenchmarkCase], case: BenchmarkCase, result: Result) -> None:
    """Replace the table row of `case` in `page_path`. A skipped case keeps its existing row."""
    if not (table_match := re.fullmatch(f"(.*){BEGIN}(.*){END}(.*)", page_path.read_text(), re.DOTALL)):
        raise ValueError(f"{page_path} lacks the markers {BEGIN} and {END}")
    before, old_table, after = table_match.groups()
    lines = {text.split()[1]: text for text in old_table.splitlines() if text.startswith("| ")}
    if result.verdict == "skipped" and case.name in lines:
        return
    lines[case.name] = format_row(case, result)
    table = "\n".join(
        [HEADER, *(lines[listed_case.name] for listed_case in ordered_cases if listed_case.name in lines)]
    )
    page_path.write_text(f"{before}{BEGIN}\n\n{table}\n\nLast measured on {describe_machine()}.\n\n{END}{after}")

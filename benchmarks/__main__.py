"""Benchmark certlm against its baselines. Exits 1 if a case fails; a missed target is only reported."""

import argparse
import sys
from pathlib import Path

from benchmarks import compare, table
from benchmarks.cases import CASES

DOCS_PATH = Path(__file__).resolve().parents[1] / "docs" / "development" / "benchmarks.md"
REPEATS = 3


def main(argv: list[str] | None = None, cases: list[compare.BenchmarkCase] = CASES, page_path: Path = DOCS_PATH) -> int:
    names = [case.name for case in cases]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"all by default: {', '.join(names)}")
    parser.add_argument("--write", action="store_true", help="replace these rows in docs/development/benchmarks.md")
    parser.add_argument("--repeats", type=int, default=REPEATS, help="the most runs of each side (%(default)s)")
    options = parser.parse_args(argv)
    if unknown := [name for name in options.names if name not in names]:
        parser.error(f"no benchmark is named {', '.join(unknown)}; the benchmarks are {', '.join(names)}")

    print(table.describe_machine(), table.HEADER, sep="\n\n", flush=True)
    failed = False
    for case in cases:
        if case.name in (options.names or names):
            result = compare.run_case(case, options.repeats)
            print(table.format_row(case, result), flush=True)
            failed |= result.verdict == "failed"
            if options.write:
                table.update_page(page_path, cases, case, result)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

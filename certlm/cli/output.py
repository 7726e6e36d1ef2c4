"""The output of the commands: the result on standard output, the certificate, and the reports for CI."""

import argparse
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from certlm.cli.exit_codes import ExitCode, combine_exit_codes, get_exit_code
from certlm.errors import InputError
from certlm.files.outputs import write_output
from certlm.files.paths import prefix_errors
from certlm.reports.signatures import JUNIT_FORMAT, MARKDOWN_FORMAT
from certlm.results.run import Run
from certlm.results.table import IS_VERBOSE, Renderable, Table
from certlm.results.verification import Verification
lazy from certlm.catalog.runner import CatalogReport
lazy from certlm.certificate.writer import write_certificate
lazy from certlm.reports.formats.junit import JUnitCase, render_junit
lazy from certlm.reports.formats.markdown import render_markdown
lazy from certlm.results.failures import Failures
lazy from certlm.results.terminal import format_blocks, get_width, supports_color

_JUNIT_WIDTH = 160  # fixed, so that the file does not depend on the terminal
_OUTCOMES = {ExitCode.SUCCESS: "passed", ExitCode.FAILURE: "failed", ExitCode.NOT_PROVED: "undecided"}


def _collect_blocks(arguments: argparse.Namespace, parts: Iterable[Renderable | str]) -> list[str | Table]:
    with IS_VERBOSE.set(arguments.verbose):
        return [block for part in parts for block in ([part] if isinstance(part, str) else part.render_blocks())]


def print_result(
    arguments: argparse.Namespace, result: Renderable | Sequence[Renderable | str], serialize: Callable[[Any], Any]
) -> None:
    stream = arguments.stdout
    if arguments.json:
        text = json.dumps(serialize(result))
    else:
        blocks = _collect_blocks(arguments, [result] if isinstance(result, Renderable) else result)
        text = format_blocks(blocks, get_width(stream), supports_color(stream))
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write to standard output: {error.strerror}") from None


def write_certificate_and_print(
    arguments: argparse.Namespace, result: Run | Verification, serialize: Callable[[Any], Any]
) -> None:
    """The result is printed even if the certificate cannot be written."""
    try:
        if arguments.certificate is not None:
            write_certificate(result, arguments.certificate)
    finally:
        print_result(arguments, result, serialize)


def write_ci_reports(
    arguments: argparse.Namespace, command: str, tests: Iterable[JUnitCase], results: Iterable[Renderable]
) -> None:
    tests = list(tests) if arguments.junit or arguments.markdown else []
    try:
        if arguments.junit:
            xml = render_junit(f"certlm.{command}", _disambiguate_names(tests, arguments.files))
            write_output(arguments.junit, xml.encode(), JUNIT_FORMAT)
    finally:
        if arguments.markdown:
            heading = f"certlm {command}: {_OUTCOMES[combine_exit_codes(test.code for test in tests)]}"
            blocks = _collect_blocks(arguments, results)
            _write_markdown(arguments.markdown, render_markdown(heading, blocks).encode())


def _disambiguate_names(tests: Sequence[JUnitCase], files: Sequence[str]) -> list[JUnitCase]:
    """Add its file to a duplicate name. Duplicates occur only in `verify`, which has one test per entry of `files`."""
    name_counts = Counter(test.name for test in tests)
    unique_tests: dict[str, JUnitCase] = {}
    for index, test in enumerate(tests):
        name = test.name if name_counts[test.name] == 1 else f"{test.name} ({files[index]})"
        while name in unique_tests:  # the same file is given twice
            name += f" #{index + 1}"
        unique_tests[name] = test._replace(name=name)
    return list(unique_tests.values())


def is_step_summary(path: str) -> bool:
    summary_path = os.environ.get("GITHUB_STEP_SUMMARY", "")
    return os.path.isfile(path) and os.path.isfile(summary_path) and os.path.samefile(path, summary_path)


def _write_markdown(path: str, data: bytes) -> None:
    if not is_step_summary(path):
        write_output(path, data, MARKDOWN_FORMAT)
        return
    # Other commands of the step append to this file without a lock, so an atomic replacement could lose their text.
    with prefix_errors(path), open(path, "ab") as stream:
        stream.write(b"\n\n" + data if stream.tell() else data)


def create_verification_case(result: Verification, accepted_verdict: str | None) -> JUnitCase:
    run = result.run
    message = f"{run.status} at index {run.index}; the verdict is {result.verdict}"
    code = get_exit_code(run.status, result.verdict, accepted_verdict)
    return JUnitCase(run.instance.name, code, message, Failures(result).format_text(width=_JUNIT_WIDTH))


def create_catalog_cases(report: CatalogReport) -> Iterator[JUnitCase]:
    for outcome in report.case_results:
        code = ExitCode.FAILURE if outcome.mismatches else ExitCode.SUCCESS
        yield JUnitCase(
            outcome.case.name, code, "; ".join(outcome.mismatches), outcome.result.format_text(width=_JUNIT_WIDTH)
        )

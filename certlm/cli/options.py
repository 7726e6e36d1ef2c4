"""The options that several commands share: their declaration and validation."""

import argparse
import os
from collections.abc import Callable, Iterable
from typing import Any

from certlm.cli.output import is_step_summary
from certlm.cli.problem_source import get_source_path, parse_python_source
from certlm.deadline import Deadline, load_within_deadline
from certlm.errors import InputError
from certlm.files.outputs import check_output
from certlm.reports.signatures import JUNIT_FORMAT, MARKDOWN_FORMAT
lazy from certlm.certificate.codec.schema import CERTIFICATE_FORMAT
lazy from certlm.cli.python_loader import load_python_problem
lazy from certlm.files.problem_file import load
lazy from certlm.modeling.problem import Problem
lazy from certlm.solver.settings import create_deadline

_OPTIONS: dict[str, tuple[Callable[[str], Any], str]] = {
    "sigma": (str, "the forcing fraction, overriding the file's"),
    "tau": (str, "the discrepancy factor, overriding the file's"),
    "max_steps": (int, "the maximum step count, overriding the file's"),
    "tightness": (str, "the largest relative radius of a step and its alpha (default 2**-53)"),
    "precision": (int, "bits of the first attempt (default: estimated from the problem)"),
    "max_precision": (int, "the maximum precision in bits (default 4096)"),
    "time_limit": (float, "the timeout in seconds (default 3600)"),
    "arithmetic": (str, "auto or flint, which uses FLINT alone (default: auto, and flint for a certificate)"),
}


def add_run_options(parser: argparse.ArgumentParser, excluded: Iterable[str] = ()) -> None:
    for name, (parse_value, description) in _OPTIONS.items():
        if name not in excluded:
            parser.add_argument(f"--{name.replace('_', '-')}", type=parse_value, help=description)


def get_run_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name in _OPTIONS if (value := getattr(arguments, name, None)) is not None}


def load_problem(argument: str) -> Problem:
    source = parse_python_source(argument)
    return load(argument) if source is None else load_python_problem(source)


def load_with_deadline(path: str, arguments: argparse.Namespace) -> tuple[Problem, Deadline]:
    """Return the problem, and the deadline with the part of --time-limit that remains for its run."""
    deadline = create_deadline(arguments.time_limit)
    return load_within_deadline(load_problem, path, deadline), deadline


def add_accept_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--accept", choices=["conditional"], help="exit 0 for this verdict too, not only for proved")


def add_certificate_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--certificate", metavar="OUT", help="also write a file that certlm audit can check")


def check_certificate_path(arguments: argparse.Namespace) -> None:
    if arguments.certificate is not None:
        check_output(arguments.certificate, CERTIFICATE_FORMAT)


def add_ci_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--junit", metavar="OUT.xml", help="also write JUnit XML, with one test a problem")
    parser.add_argument("--markdown", metavar="OUT.md", help="also write a Markdown summary")


def check_ci_paths(arguments: argparse.Namespace, *other_paths: str | None) -> None:
    """Before the runs: apply the output policy, and reject a report path that the command uses for another file."""
    used_paths = {os.path.realpath(path) for path in (*map(get_source_path, arguments.files), *other_paths) if path}
    for path, output_format in ((arguments.junit, JUNIT_FORMAT), (arguments.markdown, MARKDOWN_FORMAT)):
        if path is None:
            continue
        if (target := os.path.realpath(path)) in used_paths:
            raise InputError(f"{path}: a report would overwrite a file that this command uses")
        if not (output_format is MARKDOWN_FORMAT and is_step_summary(path)):
            check_output(path, output_format)
        used_paths.add(target)

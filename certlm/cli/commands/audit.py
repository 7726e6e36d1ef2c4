import argparse
import os
import re

from certlm.cli.commands import audit_certificate, audit_iterates
from certlm.cli.options import add_accept_option, get_run_options
from certlm.cli.problem_source import PROBLEM_HELP, parse_python_source
from certlm.errors import InputError


def _parse_steps(text: str) -> int | slice:
    if not re.fullmatch(r"[0-9]{1,9}|[0-9]{0,9}:[0-9]{0,9}", text):
        raise argparse.ArgumentTypeError("give a step N, or a range A:B, counting from 0")
    return slice(*(int(end) if end else None for end in text.split(":"))) if ":" in text else int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help=f"a certificate; with --iterates, {PROBLEM_HELP}")
    parser.add_argument("--step", type=_parse_steps, metavar="N|A:B", help="only step N, or steps A to B - 1")
    parser.add_argument("--cross-check", action="store_true", help="recompute the steps in mpmath, as a second opinion")
    add_accept_option(parser)
    audit_iterates.add_arguments(parser)


def run_command(arguments: argparse.Namespace) -> int:
    if arguments.iterates is not None:
        if arguments.cross_check:
            raise InputError("--cross-check is for a certificate, and does not go with --iterates")
        return audit_iterates.run_command(arguments)
    option_names = [name for name in ("alphas", "fraction", "ratio_range") if getattr(arguments, name) is not None]
    if option_names := [*option_names, *(name for name in get_run_options(arguments) if name != "arithmetic")]:
        raise InputError(f"--{option_names[0].replace('_', '-')} goes only with --iterates")
    if parse_python_source(arguments.file) and not os.path.isfile(arguments.file):
        raise InputError(f"{arguments.file}: a Python problem needs --iterates; without it, give a certificate")
    return audit_certificate.run_command(arguments)

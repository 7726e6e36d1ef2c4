import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from certlm.cli.exit_codes import ExitCode, combine_exit_codes, get_exit_code
from certlm.cli.options import add_accept_option, add_run_options, get_run_options, load_with_deadline
from certlm.cli.output import print_result
from certlm.cli.problem_source import PROBLEM_HELP, get_default_name
from certlm.cli.progress import ProgressLine
from certlm.errors import InputError
from certlm.reports.formats.json import serialize_sweep
from certlm.results.table import escape_control_characters
from certlm.sweeps.runner import sweep
from certlm.sweeps.sweep_file import SweepPoint

_AXES = {
    "delta": "noise levels, as in 1e-3,1e-5 or, by decades, 1e-2..1e-30; the data are made from x_true",
    "sigma": "forcing fractions, as in 0.5,0.7",
    "tau": "discrepancy factors, as in 3,5",
    "seed": "seeds of the noise, as in 0..9 (default 0)",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help=PROBLEM_HELP)
    for name, description in _AXES.items():
        parser.add_argument(f"--{name}", action="append", metavar="VALUES", help=description)
    parser.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUES", help="values of a constant, as in n=16,32,64"
    )
    parser.add_argument("--output", "-o", help="the file to store points in and resume (default NAME.sweep.jsonl)")
    parser.add_argument("--workers", type=int, help="local processes (default: one for each available CPU)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster with this scheduler")
    add_accept_option(parser)
    add_run_options(parser, excluded=_AXES)


def run_command(arguments: argparse.Namespace) -> ExitCode:
    problem, _ = load_with_deadline(arguments.file, arguments)  # each point has a deadline of its own
    output = f"{get_default_name(arguments.file)}.sweep.jsonl" if arguments.output is None else arguments.output
    axes = {name: ",".join(values) for name in _AXES if (values := getattr(arguments, name))}
    with _print_resume_hint(output), ProgressLine() as line:
        result = sweep(
            problem,
            constants=_parse_constants(arguments.set),
            output=output,
            workers=arguments.workers,
            scheduler=arguments.scheduler,
            progress=lambda done, total: line.update_status(
                f"{problem.name}: {done} of {total} points", done / max(total, 1)
            ),
            **get_run_options(arguments) | axes,
        )
    print_result(arguments, result, serialize_sweep)
    print(escape_control_characters(f"Stored in {output}."), file=sys.stderr)
    return combine_exit_codes(_get_point_exit_code(point, arguments.accept) for point in result.points)


@contextmanager
def _print_resume_hint(output: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        hint = f"Finished points are kept in {output}; run the same command to go on."
        print(escape_control_characters(hint), file=sys.stderr)
        raise


def _parse_constants(settings: list[str]) -> dict[str, str]:
    constants: dict[str, str] = {}
    for setting in settings:
        name, equals, values = map(str.strip, setting.partition("="))
        if not equals:
            raise InputError(f"--set takes NAME=VALUES, as in n=16,32,64, not {setting!r:.40}")
        constants[name] = f"{constants[name]},{values}" if name in constants else values
    return constants


def _get_point_exit_code(point: SweepPoint, accepted_verdict: str | None) -> ExitCode:
    """A failed point proves nothing either way."""
    if point.status is None or point.verdict is None:
        return ExitCode.NOT_PROVED
    return get_exit_code(point.status, point.verdict, accepted_verdict)

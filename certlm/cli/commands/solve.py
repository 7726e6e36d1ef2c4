import argparse

from certlm.api.solve import solve
from certlm.cli import options
from certlm.cli.exit_codes import ExitCode, get_status_exit_code
from certlm.cli.output import write_certificate_and_print
from certlm.cli.problem_source import PROBLEM_HELP
from certlm.cli.progress import ProgressLine
from certlm.reports.formats.json import serialize_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help=PROBLEM_HELP)
    options.add_run_options(parser)
    options.add_certificate_option(parser)


def run_command(arguments: argparse.Namespace) -> ExitCode:
    options.check_certificate_path(arguments)
    problem, deadline = options.load_with_deadline(arguments.file, arguments)
    with ProgressLine() as line:
        progress = line.create_step_callback(problem.name)
        result = solve(problem, progress=progress, deadline=deadline, **options.get_run_options(arguments))
    write_certificate_and_print(arguments, result, serialize_run)
    return get_status_exit_code(result.status)

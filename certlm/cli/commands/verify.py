import argparse

from certlm.api.solve import verify
from certlm.cli import options, output
from certlm.cli.exit_codes import ExitCode, combine_exit_codes, get_exit_code
from certlm.cli.problem_source import PROBLEM_HELP
from certlm.cli.progress import ProgressLine
from certlm.errors import InputError
from certlm.reports.formats.json import serialize_catalog, serialize_verification
from certlm.results.table import Heading, Renderable
from certlm.results.verification import Verification
lazy from certlm.catalog.runner import CatalogReport


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="file", help=PROBLEM_HELP)
    options.add_accept_option(parser)
    options.add_ci_options(parser)
    options.add_run_options(parser)
    options.add_certificate_option(parser)


def run_command(arguments: argparse.Namespace) -> ExitCode:
    options.check_ci_paths(arguments, arguments.certificate)
    if arguments.certificate is not None and len(arguments.files) != 1:
        raise InputError("--certificate needs exactly one problem file")
    options.check_certificate_path(arguments)
    if not arguments.files:
        return _run_catalog(arguments)
    # Load every file first, so that invalid input is reported before any run.
    loaded = [options.load_with_deadline(file, arguments) for file in arguments.files]
    run_options = options.get_run_options(arguments)
    with ProgressLine() as line:
        results = [
            verify(problem, progress=line.create_step_callback(problem.name), deadline=deadline, **run_options)
            for problem, deadline in loaded
        ]
    tests = (output.create_verification_case(result, arguments.accept) for result in results)
    try:
        if len(results) == 1:
            output.write_certificate_and_print(arguments, results[0], serialize_verification)
        else:
            summary = Heading(f"{len(results)} problems"), *map(_summarize_result, results)
            parts: list[Renderable | str] = [*summary, *results]
            output.print_result(arguments, parts, lambda _: {"problems": list(map(serialize_verification, results))})
    finally:
        output.write_ci_reports(arguments, "verify", tests, results)
    return combine_exit_codes(get_exit_code(result.run.status, result.verdict, arguments.accept) for result in results)


def _summarize_result(result: Verification) -> str:
    return f"{result.run.instance.name}: {result.verdict} ({result.run.status}, index {result.run.index})"


def _run_catalog(arguments: argparse.Namespace) -> ExitCode:
    if options.get_run_options(arguments):
        raise InputError("the catalogue's cases fix their own settings; these options need a problem file")
    with ProgressLine() as line:
        report = CatalogReport(progress=line.update_status)
    try:
        output.print_result(arguments, report, serialize_catalog)
    finally:
        output.write_ci_reports(arguments, "verify", output.create_catalog_cases(report), [report])
    return ExitCode.FAILURE if report.failures else ExitCode.SUCCESS

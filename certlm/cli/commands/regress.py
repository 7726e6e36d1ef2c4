import argparse
from functools import partial
from pathlib import Path

from certlm.catalog.regression import regress_catalog
from certlm.cli.exit_codes import ExitCode, combine_exit_codes
from certlm.cli.options import add_ci_options, add_run_options, check_ci_paths, get_run_options, load_problem
from certlm.cli.output import print_result, write_ci_reports
from certlm.cli.problem_source import PROBLEM_HELP
from certlm.cli.progress import ProgressLine
from certlm.regression.runner import Policy, Regression, compare_with_baseline, compute_record, load_problems_by_name
from certlm.reports.formats.json import serialize_regression
from certlm.reports.formats.junit import JUnitCase

_FLAGS = {
    "update": "store these problems in the baseline, and keep its others",
    "prune": "with --update and problem files: drop the baseline's other problems",
    "strict": "fail on a change for the better too",
    "subset": "do not fail on the baseline's problems that are not given",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="file", help=f"{PROBLEM_HELP}; with none, the catalogue")
    parser.add_argument("--baseline", required=True, metavar="B.json", help="the stored bounds")
    for flag, description in _FLAGS.items():
        parser.add_argument(f"--{flag}", action="store_true", help=description)
    add_ci_options(parser)
    add_run_options(parser, excluded=("sigma", "tau", "max_steps"))  # a baseline is about the problems as written


def run_command(arguments: argparse.Namespace) -> ExitCode:
    check_ci_paths(arguments, arguments.baseline)
    policy = Policy(**{flag: getattr(arguments, flag) for flag in _FLAGS})
    baseline, options = Path(arguments.baseline), get_run_options(arguments)
    with ProgressLine() as line:
        if arguments.files:
            problems = load_problems_by_name(arguments.files, arguments.time_limit, load_problem)
            jobs = {
                name: partial(compute_record, problem, deadline, progress=line.create_step_callback(name), **options)
                for name, (problem, deadline) in problems.items()
            }
            result = compare_with_baseline(jobs, baseline, policy)
        else:
            result = regress_catalog(baseline, policy, line.update_status, **options)
    tests = [_create_test_case(result, name) for name in result.changes]
    try:
        print_result(arguments, result, serialize_regression)
    finally:
        write_ci_reports(arguments, "regress", tests, [result])
    return combine_exit_codes(test.code for test in tests)


def _create_test_case(result: Regression, name: str) -> JUnitCase:
    alarms, undecided_reason = result.get_alarms(name), result.get_undecided_reason(name)
    details = "\n".join(map(str, filter(None, (*result.changes[name], undecided_reason))))
    if alarms:
        return JUnitCase(name, ExitCode.FAILURE, str(alarms[0]), details)
    code = ExitCode.NOT_PROVED if undecided_reason else ExitCode.SUCCESS
    return JUnitCase(name, code, undecided_reason or "", details)

"""`certlm audit FILE --iterates X.npy`"""

import argparse

from certlm.cli.exit_codes import ExitCode, get_exit_code, get_verdict_exit_code
from certlm.cli.options import add_run_options, get_run_options, load_with_deadline
from certlm.cli.output import print_result
from certlm.cli.progress import ProgressLine
from certlm.reports.formats.json import serialize_iterate_audit
from certlm_lemmas import Verdict

# Lazy, because the audit of a certificate shares this command and never loads the search.
lazy from certlm.iterate_audit.audit import FRACTION, audit_iterates


def _split_range(text: str) -> list[str]:
    if len(bounds := text.split(":")) != 2 or not all(bounds):
        raise argparse.ArgumentTypeError("give LOW:HIGH, such as 0.4:0.8")
    return bounds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--iterates", metavar="X", help="iterates (a data file; one a row, x0 first); file is then a problem file"
    )
    parser.add_argument("--alphas", help="its alphas (a data file): one a step")
    parser.add_argument("--fraction", help="the relative distance past which a step is wrong (default 0.01)")
    parser.add_argument(
        "--ratio-range",
        type=_split_range,
        metavar="LOW:HIGH",
        help="accept any |r - T h| / |r| in this range, not only sigma",
    )
    add_run_options(parser)


def run_command(arguments: argparse.Namespace) -> ExitCode:
    problem, deadline = load_with_deadline(arguments.file, arguments)
    with ProgressLine() as line:
        audit = audit_iterates(
            problem,
            arguments.iterates,
            arguments.alphas,
            fraction=FRACTION if arguments.fraction is None else arguments.fraction,
            ratio_range=arguments.ratio_range,
            steps=arguments.step,
            progress=line.create_step_callback(problem.name),
            deadline=deadline,
            **get_run_options(arguments),
        )
    print_result(arguments, audit, serialize_iterate_audit)
    # --step caps the verdict at `conditional`, so it implies --accept, unless no selected step was judged.
    accepted_verdict = Verdict.CONDITIONAL if arguments.step is not None else arguments.accept
    accepted_verdict = accepted_verdict if audit.steps else None
    if audit.ratio_range is not None:  # the status of the run at sigma says nothing about these iterates
        return get_verdict_exit_code(audit.verdict, accepted_verdict)
    return get_exit_code(audit.run.status, audit.verdict, accepted_verdict)

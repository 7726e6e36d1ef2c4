"""`certlm audit CERTIFICATE`"""

import argparse

from certlm.certificate.audit import Audit, audit
from certlm.cli.exit_codes import ExitCode, combine_exit_codes, get_exit_code, get_verdict_exit_code
from certlm.cli.output import print_result
from certlm.cli.progress import ProgressLine
from certlm.reports.formats.json import serialize_audit
from certlm_lemmas import Verdict
lazy from certlm.mpmath_check.comparison import cross_check

_CROSS_CHECK_EXIT_CODES = {True: ExitCode.SUCCESS, False: ExitCode.FAILURE, None: ExitCode.NOT_PROVED}


def run_command(arguments: argparse.Namespace) -> ExitCode:
    cross_checks = []
    with ProgressLine() as line:
        arithmetic = "flint" if arguments.arithmetic is None else arguments.arithmetic
        result = audit(
            arguments.file, arguments.step, progress=line.create_step_callback("audit"), arithmetic=arithmetic
        )
        for step in result.run.steps if arguments.cross_check else ():
            line.update_status(f"cross-check: step {step.index}")
            cross_checks.append(cross_check(step))
    if arguments.cross_check:
        notes = [] if cross_checks else ["There is no proved step to cross-check."]
        print_result(arguments, [result, *cross_checks, *notes], lambda _: serialize_audit(result, cross_checks))
    else:
        print_result(arguments, result, serialize_audit)
    cross_check_codes = [_CROSS_CHECK_EXIT_CODES[check.agrees] for check in cross_checks]
    return combine_exit_codes([_get_audit_exit_code(result, arguments.accept), *cross_check_codes])


def _get_audit_exit_code(result: Audit, accepted_verdict: str | None) -> ExitCode:
    """A confirmed certificate exits as the command that wrote it did."""
    if result.verdict in (Verdict.REFUTED, Verdict.UNDECIDED):
        return get_verdict_exit_code(result.verdict)
    status, theory = result.certificate.status, result.certificate.theory
    if result.partial:
        checks = [check for step in result.run.steps for check in step.checks.values()] if theory else []
        # The selected steps are proved, so only a refuted or undecided conclusion changes the exit code.
        failing_verdicts = {check.conclusion_verdict for check in checks} & {Verdict.REFUTED, Verdict.UNDECIDED}
        return combine_exit_codes(map(get_verdict_exit_code, failing_verdicts))
    verdicts = [theory.verdict, result.verification.verdict] if theory and result.verification else [Verdict.PROVED]
    return combine_exit_codes(get_exit_code(status, verdict, accepted_verdict) for verdict in verdicts)

"""The regularizing Levenberg-Marquardt method in ball arithmetic, with its theory checked on the run."""

# Lazy, so that the audit of a certificate never loads the search and the command line starts quickly.
lazy from certlm.api.lemma_checks import LemmaChecks, check_step, check_stopping_bound
lazy from certlm.api.solve import solve, verify
lazy from certlm.certificate.audit import Audit, audit
lazy from certlm.certificate.writer import write_certificate
lazy from certlm.core.iteration.loop import Status
lazy from certlm.core.verdicts.theorem import LemmaResult
lazy from certlm.errors import InputError
lazy from certlm.files.problem_file import load
lazy from certlm.iterate_audit.audit import IteratesAudit, audit_iterates
lazy from certlm.modeling.operations.meshes import cell_widths, h1_matrix, laplacian, mass_matrix, stiffness_matrix
lazy from certlm.modeling.problem import Problem
lazy from certlm.modeling.tracing.function_operations import (
    convolve,
    cumulative_integral,
    evaluate,
    fredholm,
    integral,
    solve_dirichlet,
)
lazy from certlm.mpmath_check.comparison import CrossCheck, cross_check
lazy from certlm.regression.runner import Regression, regress
lazy from certlm.reports.writer import figures, report
lazy from certlm.results.interval import Interval, Intervals
lazy from certlm.results.run import Run, Step
lazy from certlm.results.verification import Verification
lazy from certlm.sweeps.result import Sweep, read_sweep
lazy from certlm.sweeps.runner import sweep
lazy from certlm.sweeps.sweep_file import SweepPoint
lazy from certlm_lemmas import Verdict

__version__ = "0.2.0"
__all__ = [
    "Audit",
    "CrossCheck",
    "InputError",
    "Interval",
    "Intervals",
    "IteratesAudit",
    "LemmaChecks",
    "LemmaResult",
    "Problem",
    "Regression",
    "Run",
    "Status",
    "Step",
    "Sweep",
    "SweepPoint",
    "Verdict",
    "Verification",
    "audit",
    "audit_iterates",
    "cell_widths",
    "check_step",
    "check_stopping_bound",
    "convolve",
    "cross_check",
    "cumulative_integral",
    "evaluate",
    "figures",
    "fredholm",
    "h1_matrix",
    "integral",
    "laplacian",
    "load",
    "mass_matrix",
    "read_sweep",
    "regress",
    "report",
    "solve",
    "solve_dirichlet",
    "stiffness_matrix",
    "sweep",
    "verify",
    "write_certificate",
]  # fmt: skip

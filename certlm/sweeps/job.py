"""The worker's entry point, which verifies one point of a sweep."""

import pickle
from typing import Any

from msgspec.structs import replace

from certlm import __version__
from certlm.api.solve import verify
from certlm.core.arithmetic.rounding import round_outward
from certlm.core.iteration.enclosures import enclose_final_error
from certlm.core.verdicts.theorem import classify_bound
from certlm.deadline import suspend_deadline
from certlm.errors import InputError
from certlm.modeling.problem import Problem
from certlm.results.verification import Verification
from certlm.solver.settings import create_deadline
from certlm.sweeps.sweep_file import Enclosure, SweepPoint


def run_point(version: str, job: bytes) -> SweepPoint:
    """`job` is the pickled point, the arguments of its problem, and the options of `verify`."""
    if version != __version__:
        raise InputError(f"the worker has certlm {__version__}, not {version}")
    point, arguments, options = pickle.loads(job)
    deadline = create_deadline(options.get("time_limit"))
    with deadline.enforce_limit(), suspend_deadline():
        problem = Problem(**arguments)
    result = verify(problem, deadline=deadline, **options)
    return replace(add_results(point, result), timeout=deadline.time_limit if deadline.remaining_seconds <= 0 else None)


def add_results(point: SweepPoint, result: Verification) -> SweepPoint:
    return replace(
        point,
        certlm_version=__version__,
        status=result.run.status,
        index=result.run.index,
        verdict=result.verdict,
        hypotheses=result.hypotheses.verdicts,
        lemmas={
            name: {"premises": lemma.premises, "conclusion": lemma.conclusion} for name, lemma in result.lemmas.items()
        },
        bound=_round_enclosure(result.bound),
        bound_verdict=None if result.bound is None else classify_bound(result.run_check.premises_verdict, None),
        error=_round_enclosure(enclose_final_error(result.run.outcome)),
        residual=_round_enclosure(result.run.outcome.residual),
    )


def _round_enclosure(value: Any) -> Enclosure | None:
    return None if value is None else round_outward(value, 17)

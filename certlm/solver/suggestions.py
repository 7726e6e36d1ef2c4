"""Parameter changes that would satisfy the theorem's hypotheses. Each suggestion is checked before it is returned."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from flint import arb, fmpq

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rationals import get_endpoints, is_within_magnitude_limit
from certlm.core.arithmetic.rounding import format_midpoint, round_up_decimal
from certlm.core.graph.constants import create_scalar
from certlm.core.hypotheses import Hypotheses
from certlm.core.hypotheses.rules.registry import PRECISION
from certlm.core.problem.compiled import CompiledProblem
from certlm.solver.start_search import (
    check_trial_problem,
    find_farthest_start,
    find_scaled_start,
    has_cone,
    is_theorem_applicable,
)
from certlm_lemmas import Verdict
from certlm_lemmas.numbers import to_ball
from certlm_lemmas.stopping_bound import check_start_conditions

type RunCheck = Callable[[Hypotheses], bool]

_SATISFIED = (Verdict.PROVED, Verdict.NOT_APPLICABLE)
_FRACTIONS = [fmpq(digit, 10**power) for power in range(1, 13) for digit in (8, 5, 2, 1)]
_MAX_ATTEMPTS = 4  # each derives the constants again


def suggest_parameters(hypotheses: Hypotheses, run_contradicts: RunCheck = lambda _: False) -> list[str]:
    """Sentences for the user. There are none if every hypothesis that applies is proved.

    `run_contradicts` tests the hypotheses of a smaller error_bound against the run.
    """
    with use_precision(PRECISION):
        suggestions = [*_suggest_delta(hypotheses), *_suggest_constants(hypotheses)]
        return [*suggestions, *_suggest_start(hypotheses, run_contradicts)]


def _suggest_delta(hypotheses: Hypotheses) -> Iterator[str]:
    result = hypotheses.findings["noise"]
    if result.verdict in (Verdict.REFUTED, Verdict.UNDECIDED):
        for link in result.links:
            if link.left is not None and is_within_magnitude_limit(to_ball(link.left)):
                yield f"delta = {format_midpoint(round_up_decimal(link.left, 3))} would meet the noise bound."


def _suggest_constants(hypotheses: Hypotheses) -> Iterator[str]:
    for key, name, derived in (("derivative_bound", "M", hypotheses.derived_M), ("cone", "c", hypotheses.derived_c)):
        if (result := hypotheses.findings[key]).verdict in _SATISFIED:
            continue
        for link in result.links:
            if link.verdict is Verdict.REFUTED and link.left is not None and link.right is not None:
                ratio = to_ball(link.left) / to_ball(link.right)
                yield (
                    f"At the witness, {name} would have to be {format_midpoint(ratio)} times as large."
                    if ratio.is_finite()
                    else f"At the witness F(x) and F(z) cannot be told apart, so no larger {name} is likely to hold."
                )
        if derived is not None:
            yield f"{name} = {format_midpoint(derived)} is proved; leave {name} out to use it."


def _suggest_start(hypotheses: Hypotheses, run_contradicts: RunCheck) -> Iterator[str]:
    if hypotheses.e0 is None or is_theorem_applicable(hypotheses):
        return
    instance = hypotheses.instance
    dropped = [name for name in ("radius", "c") if getattr(instance, name) is not None]
    omission = f", with {' and '.join(dropped)} left out" if dropped else ""
    relaxed, proviso = hypotheses, ""
    if dropped and not (has_cone(hypotheses) and hypotheses.findings["start"].links[1].verdict is Verdict.PROVED):
        instance = replace(instance, **dict.fromkeys(dropped))  # type: ignore[arg-type]
        relaxed, proviso = check_trial_problem(instance), omission
        if is_theorem_applicable(relaxed):
            yield f"The conditions on the domain, the cone and the start are met{proviso}."
            return
    if has_cone(relaxed):
        yield from _suggest_sigma_and_tau(instance, relaxed, proviso)
    yield from _suggest_initial_guess(instance, relaxed, omission, run_contradicts)


def _suggest_sigma_and_tau(instance: CompiledProblem, hypotheses: Hypotheses, proviso: str) -> Iterator[str]:
    """With p = c e0, the conditions are p < sigma < 1 - 2 p and tau > (1 + p) / (sigma - p)."""
    c, e0 = hypotheses.c, hypotheses.e0
    if c is None or e0 is None or not is_within_magnitude_limit(product := to_ball(c) * to_ball(e0)):
        return
    if (p := get_endpoints(product)[1]) >= fmpq(1, 3):
        return
    sigma, change = get_endpoints(to_ball(hypotheses.build_constants().sigma))[0], ""
    if not p < sigma < (1 - 2 * p) * (1 - fmpq(1, 1 << 64)):
        choices = (round_up_decimal((1 - p) / 2, digits) for digits in (1, 2, 3, 4))
        sigma = next((choice for choice in choices if choice < 1 - 2 * p), sigma)
        instance, change = replace(instance, sigma=create_scalar(sigma)), f"sigma = {format_midpoint(sigma)} and "
    if p < sigma:
        tau = round_up_decimal((1 + p) / (sigma - p) * fmpq(101, 100), 2)
        changed = replace(hypotheses, instance=replace(instance, tau=create_scalar(tau)))
        if all(link.verdict is Verdict.PROVED for link in check_start_conditions(changed.build_constants())):
            yield f"{change}tau = {format_midpoint(tau)} would meet the conditions on the start{proviso}."


def _suggest_initial_guess(
    instance: CompiledProblem, hypotheses: Hypotheses, proviso: str, run_contradicts: RunCheck
) -> Iterator[str]:
    c_limit = hypotheses.c_limit
    if c_limit is None or not c_limit > 0 or hypotheses.e0 is None or not instance.discretization.is_exact:
        return
    instance = replace(instance, radius=None, c=None)
    suffix = f"would meet the conditions on the domain, the cone and the start{proviso}."
    if instance.x_true is None:
        e0 = to_ball(hypotheses.e0)
        bounds = [round_up_decimal(e0 * fraction, 2) for fraction in _list_fractions(hypotheses.c_upper, c_limit)]
        if (bound := _find_error_bound(instance, e0, bounds, run_contradicts)) is not None:
            yield f"error_bound = {format_midpoint(bound)} {suffix}"
        return
    if (fraction := find_farthest_start(instance)) is not None and fraction < 1:
        yield f"The start {_format_start(fraction)} {suffix}"
    if scaling := find_scaled_start(instance, fraction):
        weights, fraction = scaling
        start = "" if fraction == 1 else f" and the start {_format_start(fraction)}"
        yield f"x_weights = [{', '.join(map(format_midpoint, weights))}]{start} {suffix}"


def _format_start(fraction: fmpq) -> str:
    return f"x_true + {format_midpoint(fraction)} * (x0 - x_true)"


def _list_fractions(c: fmpq | None, c_limit: arb) -> list[fmpq]:
    """Decreasing factors for error_bound. c falls with the radius, so the first is one step above c_limit / c."""
    if c is None:
        return _FRACTIONS[1::3][:_MAX_ATTEMPTS]
    first = sum(not c * fraction < c_limit for fraction in _FRACTIONS)
    return [*_FRACTIONS[max(first - 1, 0) : first + 2], *_FRACTIONS[first + 5 :]][:_MAX_ATTEMPTS]


def _find_error_bound(
    instance: CompiledProblem, declared: arb, bounds: list[fmpq], run_contradicts: RunCheck
) -> fmpq | None:
    """A bound that meets the conditions and that the run does not contradict.

    It tries the decreasing `bounds`, and bisects once one of them is contradicted.
    """
    too_large, too_small = declared, None
    for attempt in range(len(bounds) + _MAX_ATTEMPTS):
        if too_small is not None:
            bound = round_up_decimal((too_small * too_large).sqrt(), 2)
        elif attempt < len(bounds):
            bound = bounds[attempt]
        else:
            break
        trial = check_trial_problem(replace(instance, error_bound=create_scalar(bound)))
        if not is_theorem_applicable(trial):
            too_large = arb(bound)
        elif trial.findings["noise"].verdict is Verdict.REFUTED or run_contradicts(trial):
            too_small = arb(bound)
        else:
            return bound
    return None

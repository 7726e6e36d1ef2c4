"""The farthest start between x_true and x0 for which the hypotheses are proved, and a scaling of X that extends it."""

from dataclasses import replace
from decimal import ROUND_FLOOR

import numpy as np
from flint import arb, fmpq

from certlm.core.arithmetic.rationals import to_rational
from certlm.core.arithmetic.rounding import round_decimal
from certlm.core.arithmetic.vector import Array, create_object_array
from certlm.core.graph.constants import Constant
from certlm.core.hypotheses import Hypotheses, Witnesses, check_hypotheses
from certlm.core.hypotheses.constants import scale_point
from certlm.core.hypotheses.results import compute_c_limit, compute_initial_error
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.spaces.diagonal import DiagonalSpace
from certlm.search.cone_search import EVALUATION_ERRORS, FloatModel
from certlm.search.witness_search import choose_default_radius
from certlm_lemmas import Verdict
from certlm_lemmas.numbers import to_ball

_MAX_TRIALS = 8  # each derives the constants again
_MIN_FRACTION = 1e-4  # a nearer start requires the user to know x_true already
_BRACKET_RATIO = 1.2  # the search ends once the largest provable fraction is known within this factor
_MIN_SCALING_GAIN = 10


def check_trial_problem(instance: CompiledProblem) -> Hypotheses:
    """Check with no witness and the quick derivation. `verify` proves at least what this proves."""
    e0 = compute_initial_error(instance)
    radius = None if e0 is None or instance.radius else arb(choose_default_radius(to_ball(e0))).lower()
    return check_hypotheses(instance, Witnesses(radius), quick=True)


def has_cone(hypotheses: Hypotheses) -> bool:
    verdicts = hypotheses.findings["domain"].verdict, hypotheses.findings["cone"].verdict
    return verdicts[0] is Verdict.PROVED and verdicts[1] in (Verdict.PROVED, Verdict.ASSUMED)


def is_theorem_applicable(hypotheses: Hypotheses) -> bool:
    return has_cone(hypotheses) and hypotheses.findings["start"].verdict is Verdict.PROVED


def _estimate_max_fraction(model: FloatModel) -> float:
    """An estimate of the t above which x_true + t (x0 - x_true) fails, from the second derivative at x_true."""
    instance = model.instance
    assert instance.x_true is not None
    c_limit = compute_c_limit(instance, compute_initial_error(instance))
    with np.errstate(all="ignore"):
        solution = model.context[instance.x_true] - model.context[instance.x0]
        local_c = max(model.estimate_near_ratio(*pair) for pair in model.list_near_candidates(solution))
    return 0.0 if c_limit is None else min(1.0, float(c_limit) / local_c) if local_c else 1.0


def find_farthest_start(instance: CompiledProblem, min_fraction: float = _MIN_FRACTION) -> fmpq | None:
    """The largest t found for which the start x_true + t (x0 - x_true) is proved to meet the hypotheses.

    The derived c grows with t, so each trial bounds the best t on one side by t, and on the other by t c_limit / c.
    """
    assert instance.x_true is not None
    model = FloatModel(instance)
    best, lower, upper = None, 0.0, _estimate_max_fraction(model)
    guess = 1.0 if upper == 1 else 0.7 * upper
    for trial_index in range(_MAX_TRIALS):
        if not guess >= min_fraction:
            break
        fraction = _round_down(guess)
        trial = check_trial_problem(replace(instance, x0=scale_point(instance.x_true, instance.x0, fraction)))
        c, c_limit = trial.c_upper, trial.c_limit
        estimate = float(c_limit * fraction / c) if c and c_limit is not None and has_cone(trial) else None
        if is_theorem_applicable(trial):
            best, lower, upper = fraction, float(fraction), min(upper, estimate or upper)
            if upper <= _BRACKET_RATIO * lower:
                break
        else:
            lower, upper = max(lower, 0.98 * min(estimate or 0, float(fraction))), float(fraction)
        if not lower and model.is_large_graph:  # trials are slow, and enclosures overestimate by many orders
            break
        if not lower:
            guess = upper / 4 ** (trial_index + 1)
        elif best is None and (upper <= _BRACKET_RATIO * lower or trial_index == _MAX_TRIALS - 2):
            guess = lower
        else:
            guess = max((lower * upper) ** 0.5, 0 if best else upper / 4)
        if guess < min_fraction < upper / 2:
            guess = min_fraction
        if best is not None and _round_down(guess) <= best:
            break
    return best


def find_scaled_start(instance: CompiledProblem, unscaled: fmpq | None) -> tuple[list[fmpq], fmpq] | None:
    """Weights of X, and a fraction that is proved with them and is 1 or at least ten times `unscaled`."""
    if not (instance.uses_dense_jacobian and instance.x_space.is_diagonal and instance.x.size > 1):
        return None
    if (squares := _compute_column_squares(instance)) is None:
        return None
    weights = [_round_down(square) for square in squares]
    scaled = replace(instance, x_space=DiagonalSpace(len(weights), Constant(create_object_array(weights))))
    estimate, scaled_estimate = (_estimate_max_fraction(FloatModel(problem)) for problem in (instance, scaled))
    if scaled_estimate < min(1.0, _MIN_SCALING_GAIN * estimate):
        return None
    min_fraction = _MIN_FRACTION if unscaled is None else min(1.0, _MIN_SCALING_GAIN * float(unscaled))
    fraction = find_farthest_start(scaled, min_fraction)
    return None if fraction is None else (weights, fraction)


def _compute_column_squares(instance: CompiledProblem) -> Array | None:
    """The squared column norms of F'(x_true), relative to the least. None if the weights of X are near them."""
    assert instance.x_true is not None
    model = FloatModel(instance)
    try:
        with np.errstate(all="ignore"):
            context = model.create_context(model.context[instance.x_true] - model.context[instance.x0])
            squares = (model.compute_jacobian(context) ** 2).sum(axis=0)
            mismatch = squares / instance.x_space.apply_gram(model.context, np.ones(model.size))
            is_useful = _MIN_SCALING_GAIN**2 < mismatch.max() / mismatch.min() < np.inf
            return squares / squares.min() if is_useful and np.isfinite(squares / squares.min()).all() else None
    except EVALUATION_ERRORS:
        return None


def _round_down(value: float) -> fmpq:
    """Two significant digits."""
    return to_rational(round_decimal(to_rational(value), 2, ROUND_FLOOR))

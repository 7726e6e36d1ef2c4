"""Problems on l2, against a long truncation in mpmath."""

from dataclasses import replace
from functools import cache

import mpmath as mp
import numpy as np
import pytest
from flint import arb

from certlm import limits
from certlm.core.arithmetic.precision import use_precision
from certlm.core.iteration.loop import Status, run_iteration
from certlm.core.iteration.step_check import Candidate
from certlm.core.problem.validation import validate_problem
from certlm.core.spaces.diagonal import DiagonalSpace
from certlm.errors import InputError
from certlm.modeling.problem import Problem
from certlm.search.step_search import StepSearch
from certlm.solver.adaptive_precision import certify_run
from certlm.solver.settings import Settings

BASE_ARGUMENTS = {
    "space": "l2",
    "x0": "0",
    "x_true": "0.29/k",
    "noise": ["0.9e-6"],
    "delta": "1e-6",
    "sigma": "0.5",
    "tau": 5,
}
TERM_COUNT = 150  # the truncated terms change a step by less than 2**-250


def create_problem(forward="2**-k * (exp(x) - 1)", **changes):
    return Problem(forward, **BASE_ARGUMENTS | changes)


@pytest.fixture(autouse=True)
def set_test_precision():
    with mp.workprec(300):
        yield


@cache
def compute_reference_run(start):
    """The states, residual norms and alphas of the run from x0 = start / k, at delta = 1e-6."""
    ks = range(1, TERM_COUNT + 1)
    y = [mp.expm1(mp.mpf("0.29") / k) / 2**k + (k == 1) * mp.mpf("0.9e-6") for k in ks]
    x, rows = [mp.mpf(start) / k for k in ks], []
    while True:
        r = [y[k - 1] - mp.expm1(x[k - 1]) / 2**k for k in ks]
        pairs = [(mp.exp(x[k - 1]) / 2**k, r[k - 1]) for k in ks]
        if (R := mp.norm(r)) <= mp.mpf("5e-6"):
            return [*rows, (x, R, None)]

        def compute_forcing_error(u, pairs=pairs, R=R):
            inverse_alpha = mp.exp(-u)
            return mp.norm([r / (t * t * inverse_alpha + 1) for t, r in pairs]) / R - 0.5

        with mp.workprec(30):
            estimate = mp.findroot(compute_forcing_error, (-40, 2), solver="bisect", tol=1e-3, verify=False)
        rows.append((x, R, alpha := mp.exp(mp.findroot(compute_forcing_error, (estimate, estimate + 0.01)))))
        x = [entry + t * r / (t * t + alpha) for entry, (t, r) in zip(x, pairs, strict=True)]


def run_with_search(instance, bits):
    search = StepSearch()
    return run_iteration(instance, bits, arb(0.9), lambda steps, state: search(state))


def to_mpf(point):
    return mp.ldexp(*map(int, point.man_exp()))


def contains_value(ball, value):
    return ball.is_finite() and abs(to_mpf(ball.mid()) - value) <= to_mpf(ball.rad())


def assert_encloses(outcome, start="0"):
    rows, head = compute_reference_run(start), outcome.instance.head
    for step, (_, R, alpha), (x, _, _) in zip(outcome.steps, rows, rows[1:], strict=False):
        assert contains_value(step.alpha, alpha)
        assert contains_value(step.residual, R)
        centre = [to_mpf(entry) for entry in step.next_state.centre] + [0] * (TERM_COUNT - head - 1)
        gaps = [x[k - 1] - centre[k - 1] - (k > head) * mp.mpf(start) / k for k in range(1, TERM_COUNT + 1)]
        assert mp.norm(gaps) <= to_mpf(step.next_state.radius)


@pytest.mark.parametrize(("exponent", "steps"), [(6, 15), (9, 25)])
def test_stopping_index_matches_expected(exponent, steps):
    outcome = certify_run(create_problem(delta=f"1e-{exponent}", noise=[f"0.9e-{exponent}"]).instance, Settings())
    assert (outcome.status, len(outcome.steps)) == (Status.DISCREPANCY, steps)
    assert outcome.instance.head <= 128


@pytest.mark.parametrize("start", ["0", "0.1"])
def test_run_encloses_reference(start):
    outcome = certify_run(create_problem(x0=f"{start}/k").instance, Settings())
    assert (outcome.status, len(outcome.steps)) == (Status.DISCREPANCY, len(compute_reference_run(start)) - 1)
    assert outcome.final_state.radius < 2**-53
    assert_encloses(outcome, start)


@pytest.mark.parametrize("start", ["0", "0.1"])
@pytest.mark.parametrize(
    ("head", "bits", "min_steps"), [(4, 128, 1), (8, 128, 4), (16, 128, 9), (8, 20, 2), (40, 32, 5)]
)
def test_short_heads_and_low_precision_enclose_reference(start, head, bits, min_steps):
    outcome = run_with_search(create_problem(x0=f"{start}/k").instance.with_head(head), bits)
    assert len(outcome.steps) >= min_steps
    assert outcome.status is Status.SOLVE_UNVERIFIED or len(outcome.steps) == len(compute_reference_run(start)) - 1
    assert_encloses(outcome, start)


def test_last_candidate_element_is_next_sequence_term():
    search = StepSearch()

    def propose(steps, state):
        centre, alpha = search(state)
        centre[-1] = arb(2.0**-30)
        return Candidate(centre, alpha)

    outcome = run_iteration(create_problem().instance.with_head(30), 128, arb(0.9), propose)
    assert len(outcome.steps) >= 3
    assert_encloses(outcome)


def test_callables_and_explicit_data_define_same_problem():
    traced = create_problem(lambda x, k: np.expm1(x) / 2**k, x_true=lambda k: 29 / (100 * k))
    assert_encloses(outcome := certify_run(traced.instance, Settings()))
    assert len(outcome.steps) == 15
    explicit_problem = create_problem(noise=None, x_true=None, y_delta="2**-k * (exp(0.29/k) - 1)")
    first, second = (certify_run(each.instance, Settings()) for each in (explicit_problem, create_problem(noise="0")))
    assert (first.status, len(first.steps)) == (Status.DISCREPANCY, len(second.steps))
    assert all(a.alpha.overlaps(b.alpha) for a, b in zip(first.steps, second.steps, strict=True))


def test_residual_includes_tail_of_x0():
    instance = create_problem("x", x0="1/k", noise=None, y_delta=[1], max_steps=0).instance
    assert contains_value(run_with_search(instance, 64).residual, mp.sqrt(mp.zeta(2) - 1))


def test_head_grows_for_polynomial_decay():
    outcome = certify_run(create_problem("k**-4 * (exp(x) - 1)").instance, Settings(tightness="1e-3"))
    assert outcome.status is Status.DISCREPANCY
    assert 64 < outcome.instance.head < limits.HEAD


def test_slow_decay_error_names_limit_and_setting():
    outcome = certify_run(create_problem("(exp(x) - 1) / k").instance, Settings())
    assert (outcome.status, outcome.needs_precision) == (Status.SOLVE_UNVERIFIED, False)
    assert f"head of {limits.HEAD}" in str(outcome.undecided_error)
    assert "tightness" in str(outcome.undecided_error)


def test_tail_is_not_treated_as_zero_row():
    """The tail carries the residual, and a forcing root exists."""
    instance = create_problem("x", noise=None, y_delta="0.99**k").instance.with_head(2)
    assert run_iteration(instance, 64, arb(0.5), lambda steps, state: None).status is Status.SOLVE_UNVERIFIED


@pytest.mark.parametrize(
    ("forward", "changes", "status"),
    [
        ("2**-k * log(1 + x)", {"x0": [-2]}, Status.DOMAIN_FAILURE),
        ("2**-k * x**2", {"noise": None, "y_delta": [1]}, Status.FORCING_UNAVAILABLE),
        ("2**-k * x", {"max_steps": 2}, Status.BUDGET_EXHAUSTED),
    ],
)
def test_non_discrepancy_statuses(forward, changes, status):
    assert certify_run(create_problem(forward, **changes).instance, Settings()).status is status


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"forward": "sum(x)"}, "no sums"),
        ({"forward": "x[0]"}, "no sums"),
        ({"forward": "[1, 2] * x"}, "no sums"),
        ({"forward": "2**-k"}, "depend on x"),
        ({"forward": "k * x"}, "not proved bounded"),
        ({"forward": "exp(x)"}, "forward at x0.*square-summable"),
        ({"forward": "2**-k / (x + 1/k)", "x_true": "0"}, "divisor"),  # defined at x0, but on no ball around it
        ({"x0": "1"}, "x0.*not square-summable"),
        ({"x0": "x"}, "unknown name"),
        ({"x0": "1 / (k - 20)"}, "x0 is not defined"),
        ({"x_true": "k**-0.5"}, "x_true.*square-summable"),
        ({"noise": "1e-9 * sin(k)"}, "noise.*square-summable"),
        ({"noise": [0] * (limits.HEAD + 1)}, "limit"),
        ({"x_true": None}, "give either"),
        ({"domain": "x > -1"}, "no domain"),
        ({"y_weights": [1]}, "weights"),
        ({"constants": {"k": 1}}, "index"),
    ],
)
def test_invalid_sequence_problem_is_rejected(changes, message):
    with pytest.raises(InputError, match=message):
        create_problem(**changes)


def test_inconsistent_head_and_tail_are_rejected():
    instance, other = create_problem().instance, create_problem("3**-k * x").instance
    finite = DiagonalSpace(instance.x_space.size)
    inconsistent_instances = [
        replace(instance, forward=other.forward),
        replace(instance, y_delta=other.y_delta),
        replace(instance, y_space=finite),
        replace(instance, sequence=None, x_space=finite, y_space=finite),
    ]
    with use_precision(64):
        validate_problem(instance.with_head(100))
        for inconsistent in inconsistent_instances:
            with pytest.raises(InputError, match=r"sequence"):
                validate_problem(inconsistent)

"""Rational arithmetic decides equalities that balls cannot, and distinguishes perturbations by EPSILON."""

from fractions import Fraction

import pytest
from flint import arb, fmpq

import certlm
from certlm.core.arithmetic.precision import use_precision
from certlm.core.iteration.exact_orbit import ExactOrbit, OffsetExactOrbit
from certlm.errors import NotRationalError
from tests.support.problems import get_status_and_index

EPSILON = Fraction(1, 10**200)
# The states are 0, 2/3, 8/9, 26/27, with residuals 1, 1/3, 1/9, 1/27, and alpha is 1/2.
GEOMETRIC_PROBLEM = {
    "forward": "x",
    "x0": [0],
    "y_delta": [1],
    "sigma": "1/3",
    "tau": 4,
    "delta": "1e-9",
    "max_steps": 5,
}


@pytest.mark.parametrize(("shift", "index"), [(-EPSILON, 3), (0, 2), (EPSILON, 2)])
def test_residual_equal_to_threshold_stops_run(jacobian_mode, shift, index):
    assert get_status_and_index(GEOMETRIC_PROBLEM | {"delta": Fraction(1, 36) + shift}) == ("discrepancy", index)


def test_ties_of_exact_balls_and_square_roots_are_decided():
    assert get_status_and_index(GEOMETRIC_PROBLEM | {"delta": "0.25"}) == ("discrepancy", 0)
    for delta in ("sqrt(2) / 36", "1 / sqrt(648)"):
        assert get_status_and_index(GEOMETRIC_PROBLEM | {"x0": [0, 0], "y_delta": [1, 1], "delta": delta}) == (
            "discrepancy",
            2,
        )
    assert get_status_and_index(GEOMETRIC_PROBLEM | {"x_gram": [[7]], "y_weights": [4], "delta": "1/18"}) == (
        "discrepancy",
        2,
    )


@pytest.mark.parametrize(("shift", "index"), [(-EPSILON, 2), (0, 2), (EPSILON, 3)])
def test_domain_excludes_boundary(shift, index):
    arguments = GEOMETRIC_PROBLEM | {"domain": "x < edge", "constants": {"edge": Fraction(8, 9) + shift}}
    assert get_status_and_index(arguments, 2048) == ("domain-failure", index)


@pytest.mark.parametrize("term", ["1 / (9 * x - 8)", "log(8 - 9 * x)", "sqrt(8 - 9 * x)", "solve(diag(9 * x - 8), x)"])
def test_exact_singularity_terminates_run(term):
    status, index = get_status_and_index(GEOMETRIC_PROBLEM | {"forward": f"x + 0 * {term}"})
    assert index == 2 and (status == "domain-failure" or (status == "solve-unverified" and term[:3] in "log sqr"))


@pytest.mark.parametrize("forward", ["[x[0], 0]", "[x[0] + x[1], x[1] - x[1]]"])
@pytest.mark.parametrize(
    ("shift", "status"), [(-EPSILON, "forcing-unavailable"), (0, "forcing-unavailable"), (EPSILON, "")]
)
def test_minimal_residual_equal_to_target_excludes_root(jacobian_mode, forward, shift, status):
    arguments = GEOMETRIC_PROBLEM | {
        "forward": forward,
        "x0": [0, 0],
        "y_delta": [4, 3],
        "sigma": Fraction(3, 5) + shift,
    }
    assert get_status_and_index(arguments) == (status or "solve-unverified", 0)


def test_irrational_tie_is_undecided():
    assert get_status_and_index(GEOMETRIC_PROBLEM | {"y_delta": ["pi"], "delta": "pi / 36"}) == ("solve-unverified", 2)


def test_termination_checks_follow_specified_order():
    assert get_status_and_index(GEOMETRIC_PROBLEM | {"delta": 9, "domain": "x > 0", "max_steps": 0}) == (
        "domain-failure",
        0,
    )
    assert get_status_and_index(GEOMETRIC_PROBLEM | {"delta": 9, "max_steps": 0}) == ("discrepancy", 0)
    assert get_status_and_index(GEOMETRIC_PROBLEM | {"forward": "0 * x", "max_steps": 0}) == ("budget-exhausted", 0)
    assert get_status_and_index(GEOMETRIC_PROBLEM | {"forward": "0 * x"}) == ("forcing-unavailable", 0)


def test_proposed_rational_root_is_verified():
    with use_precision(64):
        state = ExactOrbit(certlm.Problem(**GEOMETRIC_PROBLEM).instance).compute_state([])
        alpha, h = state.compute_step(arb(0.5, 1e-3))
        assert (alpha, h.tolist()) == (fmpq(1, 2), [fmpq(2, 3)])
        for invalid_alpha in (arb(0.75, 0.3), arb(0.25, 1e-3), arb(0.5, 1), arb(0)):
            with pytest.raises(NotRationalError):
                state.compute_step(invalid_alpha)


@pytest.mark.parametrize("square", ["{0} * {0}", "convolve({0}, {0})", "[{0}] @ {0}"])
def test_rational_size_limit_aborts_exact_arithmetic(square):
    constants = {"a0": "[1 + 2**-80]"} | {f"a{k + 1}": square.format(f"a{k}") for k in range(40)}
    run = certlm.solve(certlm.Problem("x", x0=0, y_delta=1, delta="a40 / a40 / 2", tau=2, constants=constants))
    assert (run.status, run.index) == ("solve-unverified", 0)


def test_offset_orbit_repeats_the_earlier_steps_from_intervals_of_alpha():
    instance = certlm.Problem("x", x0=[2], y_delta=[11], sigma="1/3", delta="0.01").instance
    with use_precision(64):
        state = OffsetExactOrbit(instance, [(fmpq(2, 5), fmpq(3, 5))] * 2).compute_state([])
    assert state.x.tolist() == [10]

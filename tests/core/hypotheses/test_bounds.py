"""Compare each rule with its formula, because sampling rarely detects a small omitted term."""

import numpy as np
import pytest
from flint import arb, fmpq

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rounding import format_midpoint
from certlm.core.arithmetic.vector import create_object_array, to_balls
from certlm.core.graph.constants import create_scalar
from certlm.core.hypotheses import Witnesses, check_hypotheses, norms, witnesses
from certlm.core.hypotheses.ball import ConeBounds
from certlm.core.hypotheses.row_norms import bound_row_norms
from certlm.core.hypotheses.rules import composition, l2_diagonal
from certlm.core.hypotheses.rules.scalar import ScalarDerivativeBounds
from certlm.core.hypotheses.rules.subdivision import _Derivatives, bound_by_subdivision, generate_box_covers
from certlm.errors import UndecidedError
from certlm.modeling.problem import Problem
from tests import reference
from tests.core.hypotheses.rule_support import (
    apply_rule,
    create_hypothesis_ball,
    create_path_adjacency,
    is_tight_upper_bound,
)
from tests.soundness.containment import contains_value, get_midpoint, get_midpoints, get_radius, mp

pytestmark = pytest.mark.usefixtures("rule_precision")


def test_element_bounds_are_tight_and_rounded_outward():
    affine = create_hypothesis_ball("x / 3", [1], 0.25)
    with use_precision(10):
        (low,), (high,) = affine.bound_elements(affine.instance.forward)
    assert is_tight_upper_bound(-low + 1, 0.75, 1.01) and is_tight_upper_bound(high, mp.mpf(5) / 12, 1.01)
    curved = create_hypothesis_ball("exp(x)", [0], 1)
    (low,), (high,) = curved.bound_elements(curved.instance.forward)
    assert 0.99 < get_midpoint(low) * mp.e <= 1 and is_tight_upper_bound(high, mp.e)
    steep = create_hypothesis_ball("exp(exp(exp(exp(x))))", [1], 9)
    with pytest.raises(UndecidedError):
        steep.bound_elements(steep.instance.forward)


@pytest.mark.parametrize("width", [2**-20, 0.5])
def test_spectral_norm_bounds_interval_matrix(width):
    matrix = create_object_array(arb(entry, width) for entry in (1, 1, 1, 1)).reshape(2, 2)
    assert is_tight_upper_bound(norms.bound_spectral_norm(matrix), 2 + 2 * width)


def test_elementwise_rule_adds_outer_and_inner_constants():
    def derive_c(inner_c):
        ball = create_hypothesis_ball("exp(x)", [0], 0.25)
        return apply_rule(composition.bound_elementwise, ball, lambda *_: ConeBounds(arb(1), arb(inner_c), "")).c

    assert is_tight_upper_bound(derive_c(0), 0.5 + 0.5 / 12, 1.01)
    assert is_tight_upper_bound(derive_c(3) - derive_c(0), 3 * mp.exp(0.5), 1.01)


def test_concatenation_uses_max_cone_constant():
    ball = create_hypothesis_ball("concatenate([x, exp(x)])", [0], 0.25, data_size=2)
    bounds = apply_rule(composition.bound_concatenation, ball)
    assert is_tight_upper_bound(bounds.c, 0.5 + 0.5 / 12, 1.01) and is_tight_upper_bound(
        bounds.M, mp.sqrt(1 + mp.exp(0.5)), 1.01
    )


def test_quotient_rule_uses_min_divisor():
    assert is_tight_upper_bound(
        apply_rule(composition.bound_quotient, create_hypothesis_ball("x / (2 + x)", [0], 0.5)).c, 1 / 1.5
    )


def test_box_covers_contain_ball():
    ball = create_hypothesis_ball("x[0] * x[1]", [1, -2], 0.5)
    points = [(1 + r * mp.cos(t), -2 + r * mp.sin(t)) for t in range(7) for r in (0.2, 0.4999)]
    for contexts in map(list, generate_box_covers(ball)):
        assert all(any(contains_value(context[ball.instance.x], point) for context in contexts) for point in points)
    assert 100 < len(contexts) < 256


def test_subdivision_rule_includes_derivative_variation():
    ball, weights = create_hypothesis_ball("x + x**2", [0], 0.125), to_balls(np.ones(1))
    slope, theta, omega = _Derivatives(ball, weights).bound_on_box(ball.enclosing_context)
    assert is_tight_upper_bound(slope, 1.25) and is_tight_upper_bound(theta, 0.25) and is_tight_upper_bound(omega, 2)
    bounds = bound_by_subdivision(ball, weights)
    assert is_tight_upper_bound(bounds.M, 1.25) and is_tight_upper_bound(bounds.c, 1 / mp.mpf(0.75))


def test_diagonal_weights_bound_large_gram_matrix():
    gram = 4 * np.eye(25) + create_path_adjacency(25)
    ball = create_hypothesis_ball("x", [0] * 25, 1, data_size=25, x_gram=gram)
    lower_weights, upper_weights = (
        weights.astype(float) for weights in norms.bound_gram_by_diagonals(ball.context, ball.instance.x_space)
    )
    assert (
        lower_weights.min() == 2
        and np.linalg.eigvalsh([gram - np.diag(lower_weights), np.diag(upper_weights) - gram]).min() > -1e-12
    )
    ball._lower_weights = to_balls(lower_weights) + arb(0, 1.9)
    assert (
        ball.bound_gradient_norms(ball.instance.x).astype(float) >= np.linalg.inv(gram).diagonal() ** 0.5 - 1e-12
    ).all()


def create_derivative_bounds(forward, low, high):
    ball = create_hypothesis_ball(forward, [1, 1], 0, data_size=2)
    endpoints = (to_balls(np.array(values, float)) for values in (low, high, [1, 1]))
    return ScalarDerivativeBounds(ball.context, ball.instance.forward, ball.instance.x, *endpoints)


@pytest.mark.parametrize(("forward", "high"), [("exp(x)", [0.25, 0.5]), ("exp(x * [1, 2])", [0.25, 0.25])])
def test_derivative_bounds_are_computed_per_element(forward, high):
    derivative_bounds = create_derivative_bounds(forward, [0, 0], high)
    assert is_tight_upper_bound(derivative_bounds.bounds[0][1], mp.exp(0.5) * 0.5 / high[1], 1.05)
    assert is_tight_upper_bound(derivative_bounds.bound_slope_ratio(), mp.exp(0.5), 1.05)


def test_element_outside_domain_is_undecided_despite_finite_derivative():
    with pytest.raises(UndecidedError):
        create_derivative_bounds("log(x)", [1, -2], [2, -1])


@pytest.mark.parametrize("sign", "+-")
def test_head_and_tail_bounds_cover_both_endpoints(sign):
    instance = Problem(f"exp({sign}x) - 1", space="l2", x0="0", y_delta=[1], delta=1).instance.with_head(2)
    sequence, extent = instance.sequence, arb(0.5, 0.25)
    core = l2_diagonal._strip_affine_factors(sequence.forward)
    for M, c in (
        l2_diagonal._bound_head(instance, sequence, core, extent),
        l2_diagonal._bound_tail(2, sequence, core, arb(0.75)),
    ):
        assert is_tight_upper_bound(M, mp.exp(0.75), 1.02) and is_tight_upper_bound(c, 0.5 + 0.75 / 6, 1.05)


INDEXING_FORMULAS = [
    "x[1:] - 2 * x[:-1]",
    "concatenate([[1, 2, 3] * x[[0, 0, 2]], (x + x)[1:] * [3, 1, 2]])",
    "x[0] * [1, 2, 3, 4] + x",
    "(x[1:] + 3 * x[:-1] - x[0])[[2, 0, 0]]",
    "concatenate([x[:1], x[1:] - x[:-1]])[::-1][:3]",
]


@pytest.mark.parametrize("forward", [*INDEXING_FORMULAS, "cumsum(x[1:] + x[:-1])"])
def test_row_norms_of_indexing_maps(forward):
    arguments = {"forward": forward, "x0": [0] * 4, "x_weights": [1, 2, 5, 11], "y_delta": [0], "delta": 1}
    rows = get_midpoints(reference.evaluate(arguments, arguments["x0"])[1]) / np.sqrt(arguments["x_weights"])
    ball = create_hypothesis_ball(forward, [0] * 4, 1, data_size=len(rows), x_weights=arguments["x_weights"])
    actual = bound_row_norms(ball.context, ball.roots, ball.instance.x, ball.instance.x_space)[ball.instance.forward]
    for enclosure, row in zip(actual, rows, strict=True):
        assert 1 - 1e-12 <= get_radius(enclosure) / mp.norm(row) < (1.001 if forward in INDEXING_FORMULAS else 1.5)


def test_nonlinear_product_has_no_row_norms():
    ball = create_hypothesis_ball("x[1:] * x[:-1]", [1] * 3, 1, data_size=2)
    assert ball.instance.forward not in bound_row_norms(
        ball.context, ball.roots, ball.instance.x, ball.instance.x_space
    )


def test_cone_witness_is_checked_by_remainder():
    link = witnesses.check_cone_witness(
        create_hypothesis_ball("x**2", [0], 1).instance, create_scalar(3), create_scalar(1), fmpq(1, 8)
    )
    assert (link.left, link.right, link.verdict) == (4, 2, "refuted")


@pytest.mark.parametrize(("forward", "size", "norm"), [("3 * x", 60, 3), ("[4 * x[0] - 3 * x[1], 0 * x[0]]", 2, 5)])
def test_affine_norm_is_compared_exactly(forward, size, norm):
    instance = create_hypothesis_ball(forward, [0] * size, 1, data_size=size).instance
    assert witnesses.check_affine_norm(instance, create_scalar(norm)) is True
    assert witnesses.check_affine_norm(instance, create_scalar(norm - fmpq(1, 10**50))) is False


@pytest.mark.parametrize(("forward", "affine"), [("exp(x)", False), ("2 * x", True)])
def test_ball_hypotheses_are_not_applicable_without_radius(forward, affine):
    actual = check_hypotheses(create_hypothesis_ball(forward, [0], 1).instance, Witnesses())
    assert actual.affine is affine
    assert {actual.findings[key].verdict for key in ("domain", "derivative_bound", "cone")} == {"not-applicable"}


def test_formatted_midpoint_includes_exponent():
    assert format_midpoint(fmpq(15, 10**21)) == "1.5e-20"


def test_first_box_cover_in_three_dimensions_keeps_both_halves():
    covers = generate_box_covers(create_hypothesis_ball("x[0] * x[1] * x[2]", [1, -2, 3], 0.5))
    assert [len(list(next(covers))) for _ in range(3)] == [1, 2, 4]


def test_elementwise_rule_uses_the_largest_constant():
    ball = create_hypothesis_ball("exp([1, 2] * x)", [0, 0], 0.25, data_size=2)
    assert is_tight_upper_bound(apply_rule(composition.bound_elementwise, ball).c, 2 * (0.5 + 1 / 12), 1.02)


def test_orthonormal_basis_diagonalizes_a_dense_gram_matrix():
    gram = to_balls(np.array([4.0, 2, 1, 2, 5, 3, 1, 3, 6])).reshape(3, 3)
    basis = norms.enclose_orthonormal_basis(gram)
    assert all(ball.contains(0) and ball.rad() < 1e-30 for ball in (basis.T @ gram @ basis - np.eye(3)).flat)

"""The rule for a solve with an affine matrix, on one equation."""

import math

import pytest

from certlm import limits
from certlm.core.hypotheses.rules import affine_solve
from certlm.errors import UndecidedError
from tests.core.hypotheses.rule_support import apply_rule, create_hypothesis_ball, is_tight_upper_bound

pytestmark = pytest.mark.usefixtures("rule_precision")


def derive_bounds():
    ball = create_hypothesis_ball("solve(diag(2 + x[:1]), 1 + 5 * x[1:])", [0, 0], 0.5)
    return apply_rule(affine_solve.bound_affine_solve, ball)


def test_derivative_bound_includes_the_right_side():
    bounds = derive_bounds()
    assert is_tight_upper_bound(bounds.c, 1 / 1.5)
    assert is_tight_upper_bound(bounds.M, math.hypot(0.25, 2.5) / 0.75**2, 1.002)


@pytest.mark.parametrize(
    ("module", "name", "limit", "message"),
    [(limits, "DENSE_SOLVE", 1, "takes up to 1 rows"), (affine_solve, "_MAX_PAIRS", 0, "more than 0 pairs")],
)
def test_solve_above_a_size_limit_is_undecided(monkeypatch, module, name, limit, message):
    monkeypatch.setattr(module, name, limit)
    with pytest.raises(UndecidedError, match=message):
        derive_bounds()

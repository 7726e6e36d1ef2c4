"""The lower bound on c from a pair of points."""

import pytest
from flint import arb, fmpq

from certlm.core.graph.constants import create_scalar
from certlm.core.hypotheses import witnesses
from tests.core.hypotheses.rule_support import create_hypothesis_ball

pytestmark = pytest.mark.usefixtures("rule_precision")


def test_pair_with_equal_images_and_a_remainder_excludes_every_c():
    ball = create_hypothesis_ball("x**2", [0], 1)
    assert witnesses.bound_cone_ratio(ball.instance, create_scalar(1), create_scalar(-1), ball.context) > 10**99


def test_cone_ratio_uses_the_upper_endpoint_of_the_denominator(monkeypatch):
    monkeypatch.setattr(witnesses, "_enclose_cone_sides", lambda *_: (arb(1), arb(2, 1)))
    assert fmpq(33, 100) < witnesses.bound_cone_ratio(None, None, None, None) <= fmpq(1, 3)

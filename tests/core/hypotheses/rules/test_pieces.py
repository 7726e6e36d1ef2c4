import pytest

from certlm.core.hypotheses.rules.pieces import restrict_to_piece
from tests.core.hypotheses.rule_support import create_hypothesis_ball

pytestmark = pytest.mark.usefixtures("rule_precision")
FORWARD = "where(x > 0, 3 * exp(x), 2 + sin(x))"


@pytest.mark.parametrize(("x0", "expected"), [(2, "3 * exp(x)"), (-2, "2 + sin(x)"), (0.5, FORWARD)])
def test_map_is_replaced_only_if_the_ball_lies_on_one_piece(x0, expected):
    piece = restrict_to_piece(create_hypothesis_ball(FORWARD, [x0], 1))
    assert piece.forward is create_hypothesis_ball(expected, [x0], 1).instance.forward

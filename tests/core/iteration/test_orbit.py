import pytest
from flint import arb

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import create_object_array
from certlm.core.iteration.orbit import Orbit
from certlm.core.iteration.state import NormBall
from certlm.errors import LimitExceededError, UndecidedError
from tests.support.stepping import PROBLEMS, create_state_enclosure

OUT_OF_RANGE = arb((1, 2**40))


@pytest.mark.parametrize(
    ("centre", "radius", "error", "cause"),
    [
        (OUT_OF_RANGE, 0, LimitExceededError, "limit"),
        (1, OUT_OF_RANGE, LimitExceededError, "limit"),
        ("nan", 0, UndecidedError, "no finite enclosure"),
    ],
)
def test_out_of_range_initial_state_is_rejected(centre, radius, error, cause):
    with use_precision(64):
        model = create_state_enclosure(PROBLEMS["scalar line"], 0).model
        model.enclose_start = lambda: NormBall(create_object_array([arb(centre)]), arb(radius))
        with pytest.raises(error, match=cause):
            Orbit(model, arb(0.5))

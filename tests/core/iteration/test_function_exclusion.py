import pytest

import certlm
from certlm.core.arithmetic.precision import use_precision
from certlm.core.iteration.function_exclusion import exclude_root_on_functions
from certlm.core.iteration.state import BallProblem
from certlm.core.iteration.state_factory import linearize_state


@pytest.mark.parametrize(("sigma", "expected"), [("0.49", True), ("0.51", False)])
def test_root_is_excluded_only_below_the_distance_to_the_range(sigma, expected):
    """In L2(0, 1), the distance from 1 to the span of t is 1/2."""
    problem = certlm.Problem("t * integral(x)", space="functions", x0=0, y_delta=1, delta="0.01", sigma=sigma)
    with use_precision(32):
        model = BallProblem(problem.instance)
        assert exclude_root_on_functions(linearize_state(model, model.enclose_start()).on_ball) == expected

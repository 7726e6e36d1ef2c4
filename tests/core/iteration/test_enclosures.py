"""The displayed enclosures add the radius of a state or the error of a step to a norm at the centre."""

from dataclasses import replace

import numpy as np
import pytest
from flint import arb

import certlm
from certlm.core.iteration.enclosures import enclose_distance, enclose_final_error, enclose_step_length
from certlm.core.iteration.state import NormBall


def test_each_norm_is_widened_on_both_sides():
    outcome = certlm.solve(certlm.Problem("x", x0=[0], y_delta=[8], x_true=[8], delta=1)).outcome
    state = NormBall(np.array([arb(5)]), arb(1))
    for ball in (
        enclose_distance(outcome.model, np.array([arb(2)]), state),
        enclose_final_error(replace(outcome, final_state=state)),
        enclose_step_length(outcome, replace(outcome.steps[0], length=arb(3), error=arb(1))),
    ):
        assert ball.contains(2) and ball.contains(4)
        assert float(ball.rad()) == pytest.approx(1)

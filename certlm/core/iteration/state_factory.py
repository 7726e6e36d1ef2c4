"""Selects the form in which F is evaluated on an enclosure of a state."""

from contextlib import suppress

from certlm.core.iteration.dense_form import CentredDenseLinearization, DenseLinearization
from certlm.core.iteration.regions import EvaluationPlan
from certlm.core.iteration.state import BallProblem, CentredLinearization, Linearization, NormBall, StateEnclosure
from certlm.errors import OutsideDomainError, UndecidedError


def linearize_state(model: BallProblem, enclosure: NormBall, plan: EvaluationPlan | None = None) -> StateEnclosure:
    """Prove that `enclosure` lies in U, or raise OutsideDomainError or UndecidedError."""
    # The ball is evaluated first: that the centre lies outside U says nothing of the other points.
    if model.uses_centred_form and enclosure.radius > 0:
        centre_context = model.context.bind_variables({model.instance.x: enclosure.centre})
        centred = CentredLinearization(model, centre_context, enclosure.radius)
        return StateEnclosure(enclosure, centred, centred.centre)
    if model.instance.uses_dense_jacobian and model.allows_centred_form and enclosure.radius > 0:
        model.gram, model.inverse_gram  # noqa: B018 (cached here, at the working precision)
        with suppress(UndecidedError, OutsideDomainError):  # the direct form then decides the domain
            dense = CentredDenseLinearization(model, enclosure, plan)
            return StateEnclosure(enclosure, dense, dense.centre)
    centre_context, ball_context = model.create_contexts(enclosure.centre, enclosure.radius)
    linearize = DenseLinearization if model.instance.uses_dense_jacobian else Linearization
    on_ball = linearize(model, ball_context)
    at_centre = on_ball if enclosure.radius.is_zero() else linearize(model, centre_context)
    return StateEnclosure(enclosure, on_ball, at_centre)

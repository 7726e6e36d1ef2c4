"""Wide state enclosures, perturbed candidates, and the reference step from an arbitrary point."""

from typing import NamedTuple

import numpy as np

import certlm
from certlm.core.iteration.state import BallProblem, NormBall
from certlm.core.iteration.state_factory import linearize_state
from certlm.core.iteration.step_check import Candidate
from tests import reference
from tests.soundness.containment import get_midpoint, get_midpoints, to_exact_ball, to_exact_balls

COMMON_ARGUMENTS = {"delta": "1e-400", "tau": 2, "sigma": "0.6", "max_steps": 1}
PROBLEMS = {
    "scalar line": {"forward": "3 * x", "x0": [1], "y_delta": [5], "sigma": "0.2"},
    "scalar curve": {"forward": "exp(2 * x)", "x0": ["0.25"], "y_delta": [3], "x_weights": ["0.1"]},
    "tall": {
        "forward": "[x[0] * x[1], exp(x[0]) - x[1], sin(x[1]) + x[0]**2]",
        "x0": ["0.5", "0.75"],
        "y_delta": ["0.9", "1.5", "1.75"],
        "x_gram": [[2, 1], [1, 3]],
        "y_weights": [1, "0.5", 3],
    },
    "wide": {
        "forward": "[sum(x * x), x[0] * cumsum(x)[2]]",
        "x0": ["0.5", "-0.25", 1],
        "y_delta": [2, "0.125"],
        "x_weights": [1, 4, "0.25"],
        "y_gram": [[2, -1], [-1, 1]],
    },
}
PROBLEMS = {name: COMMON_ARGUMENTS | arguments for name, arguments in PROBLEMS.items()}


class ReferenceStep(NamedTuple):
    alpha: object
    h: np.ndarray
    next_point: np.ndarray


def compute_reference_step(arguments, point):
    """Return the reference step from `point`, or None if the reference terminates there."""
    orbit = reference.compute_orbit(
        arguments | COMMON_ARGUMENTS | {"sigma": arguments["sigma"], "x0": list(point)}, 512
    )
    return ReferenceStep(orbit.alphas[0], orbit.steps[0], orbit.states[1]) if orbit.steps else None


def create_state_enclosure(arguments, radius, centre=None, shape=None):
    """Create an enclosure at the current working precision. `centre` defaults to x0."""
    model = BallProblem(certlm.Problem(**arguments).instance)
    return linearize_state(
        model, NormBall(model.enclose_start().centre if centre is None else centre, to_exact_ball(radius), shape)
    )


def create_candidate(arguments, state, rng, step_error=0, alpha_error=0):
    """Return the reference step from the centre, perturbed by the relative errors `step_error` and `alpha_error`."""
    centre = get_midpoints(state.enclosure.centre)
    if (step := compute_reference_step(arguments, centre)) is None:
        return None
    g = step.h * np.array([1 + get_midpoint(step_error * rng.uniform(-1, 1)) for _ in centre])
    alpha = step.alpha * (1 + get_midpoint(alpha_error * rng.choice([-1, 1])))
    return Candidate(to_exact_balls(centre + g), to_exact_ball(alpha))


def sample_points(enclosure, model, rng, count):
    """Yield two antipodal boundary points and one interior point for each of `count` random directions."""
    for _ in range(count):
        direction = get_midpoints(np.array([rng.gauss(0, 1) for _ in enclosure.centre]))
        shift = direction * (get_midpoint(enclosure.radius) / model.compute_x_norm(direction))
        yield from (get_midpoints(enclosure.centre) + shift * fraction for fraction in (1, -1, rng.random()))

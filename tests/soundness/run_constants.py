"""The constants of a run and the refutations of hypotheses, evaluated by the reference."""

from functools import lru_cache

import numpy as np

from certlm import Verdict
from tests.reference.dual import OutsideDomain, Unresolved
from tests.soundness.containment import REFERENCE_ERROR, contains_value, get_midpoint, get_midpoints, mp

# Quotients of differences lose digits, also in the reference.
QUOTIENT_ERROR = mp.ldexp(1, -150)


@lru_cache(1024)
def compute_step_constants(model, orbit, n):
    """1/gamma_n, c_n, M_n^2 and whether the error decreases. c_n is None if x_true is outside the domain."""
    x, x_true = orbit.states[n], model.to_vector(model.arguments["x_true"])
    (image, jacobian), target = model.evaluate(x), get_scalar(model, "sigma") * orbit.residuals[n]
    inverse_gamma = model.compute_y_norm(jacobian @ (x - x_true) + model.y_delta - image) / target
    try:
        c = max(model.compute_cone_ratio(x, z) for z in [x_true, *orbit.states[n + 1 : len(orbit.residuals)][:1]])
    except OutsideDomain:
        c = None
    if n == orbit.index:
        return inverse_gamma, c, 0, None
    matrix = model.orthonormalize_map(jacobian)
    image = matrix @ (model.orthonormalize_y(model.y_delta - image - jacobian @ orbit.steps[n]) @ matrix)
    decreases = model.compute_x_norm(orbit.states[n + 1] - x_true) < model.compute_x_norm(x - x_true)
    return inverse_gamma, c, model.mp.sqrt(model.mp.fdot(image, image)) / target, decreases


def get_scalar(model, name):
    return model.to_numbers(model.arguments[name])


def compute_run_constants(model, orbit, state_count):
    """1/gamma_run, c_run and M_run over the first `state_count` states."""
    inverse_gammas, kappas, squares, _ = zip(
        *(compute_step_constants(model, orbit, n) for n in range(state_count)), strict=True
    )
    return max(inverse_gammas), None if None in kappas else max(kappas), model.mp.sqrt(max(squares))


def check_run_constants(verification, model, orbit):
    """Assert that every enclosure contains the reference's value, and return the number of comparisons."""
    constants, run = verification.run_constant_balls, verification.run
    if not constants.steps:
        return 0
    # If the last residual is not proved, the pair of the last step is left out.
    has_all_pairs = run.residual is not None or run.status == "domain-failure"
    expected_inverse_gamma, expected_c, expected_M = compute_run_constants(model, orbit, len(constants.steps))
    comparisons = {
        "gamma_run": (constants.gamma, expected_inverse_gamma and 1 / expected_inverse_gamma),
        "c_run": (constants.c if has_all_pairs else None, expected_c),
        "M_run": (constants.M, expected_M),
    }
    for n, step in enumerate(constants.steps):
        inverse_gamma, c, _, decreases = compute_step_constants(model, orbit, n)
        comparisons[f"gamma_{n}"] = step.gamma, inverse_gamma and 1 / inverse_gamma
        comparisons[f"c_{n}"] = step.c if has_all_pairs or n + 1 < len(constants.steps) else None, c
        assert step.error_decreases is not (Verdict.REFUTED if decreases else Verdict.PROVED), f"the error at {n}"
        assert not step.violates_range_condition or inverse_gamma >= 1 - QUOTIENT_ERROR, f"gamma_{n} exceeds 1"
    if constants.proved_gamma is not None:
        assert 1 < get_midpoint(constants.proved_gamma) < 1 / max(expected_inverse_gamma, QUOTIENT_ERROR)
    compared = {name: pair for name, pair in comparisons.items() if pair[0] is not None}
    # For affine F the reference's c is rounding error, in the unit 1 / |x|.
    c_scale = 1 / (model.compute_x_norm(model.x0 - model.to_vector(model.arguments["x_true"])) or 1)
    for name, (ball, expected) in compared.items():
        scale = max(expected, c_scale * name.startswith("c_")) * QUOTIENT_ERROR / REFERENCE_ERROR
        assert contains_value(ball, expected, scale), f"{name} misses the reference"
    return len(compared)


def check_refutations(verification, model):
    """Assert that the reference confirms c_lower and every refuted hypothesis, and return their names."""
    reference = HypothesisReference(verification, model)
    hypotheses = verification.hypotheses
    refuted = [name for name, finding in hypotheses.findings.items() if finding.verdict is Verdict.REFUTED]
    for name in refuted:
        assert getattr(reference, f"refutes_{name}")(), f"the reference does not confirm the refutation of {name}"
    if hypotheses.c_lower:
        ratio = reference.compute_max_cone_ratio()
        assert get_midpoint(hypotheses.c_lower) <= ratio * (1 + QUOTIENT_ERROR), "c_lower exceeds the cone ratio"
        assert hypotheses.c_upper is None or hypotheses.c_lower <= hypotheses.c_upper, "c_lower exceeds c_upper"
    return refuted + ["c_lower"] * bool(hypotheses.c_lower)


class HypothesisReference:
    """Evaluates the hypotheses at the verifier's witnesses, within the ball that every admissible radius gives."""

    def __init__(self, verification, model):
        self.model, self.arguments, self.witnesses = model, model.arguments, verification.run.witnesses
        self.x_true, self.used_radius = model.to_vector(self.arguments["x_true"]), verification.hypotheses.radius
        self.e0 = model.compute_x_norm(model.x0 - self.x_true)
        self.has_radius = self.arguments.get("radius") is not None
        self.radius = get_scalar(model, "radius") if self.has_radius else self.e0

    def is_in_ball(self, point):
        return self.model.compute_x_norm(point - self.model.x0) <= 2 * self.radius * (1 + REFERENCE_ERROR)

    def list_admissible(self, vectors):
        """`vectors` as points, and their images under the scaling from the chosen radius to e0, if in the ball."""
        if vectors is None or any(vector is None for vector in vectors):
            return []
        points, x0 = [self.model.to_vector(get_midpoints(np.array(list(v), object))) for v in vectors], self.model.x0
        factor = self.radius / self.model.to_numbers(get_midpoint(self.used_radius))
        candidates = [points, [x0 + (point - x0) * factor for point in points]]
        return [candidate for candidate in candidates if all(map(self.is_in_ball, candidate))]

    def is_outside_domain(self, point):
        try:
            self.model.evaluate(point)
        except OutsideDomain:
            return True
        return False

    def compute_max_cone_ratio(self):
        pairs = self.list_admissible(self.witnesses.cone_pair) + self.list_admissible(self.witnesses.lower_bound_pair)
        return max(
            (self.model.compute_cone_ratio(*p) for p in pairs if not any(map(self.is_outside_domain, p))), default=0
        )

    def refutes_noise(self):
        if self.is_outside_domain(self.x_true):
            return True
        noise = self.model.y_delta - self.model.evaluate(self.x_true)[0]
        return self.model.compute_y_norm(noise) > get_scalar(self.model, "delta")

    def refutes_domain(self):
        points = [self.model.x0, *filter(self.is_in_ball, [self.x_true])]
        points += [point for (point,) in self.list_admissible([self.witnesses.outside_point])]
        return any(map(self.is_domain_witness, points))

    def is_domain_witness(self, point):
        """Whether `point` is outside U, or a divisor has opposite signs at x0 and `point` and so vanishes between."""
        start_guards, end_guards = [], []
        try:
            self.model.evaluate(self.model.x0, start_guards)
            self.model.evaluate(point, end_guards)
        except OutsideDomain:
            return True
        except Unresolved:  # near a pole the values are too large for the reference, but the earlier guards are valid
            pass
        return any(start.value * end.value < 0 for start, end in zip(start_guards, end_guards, strict=False))

    def refutes_derivative_bound(self):
        points = [point for (point,) in self.list_admissible((self.witnesses.norm_witness or [None])[:1])]
        jacobians = (self.model.evaluate(x)[1] for x in [*points, self.model.x0] if not self.is_outside_domain(x))
        return any(self.model.compute_operator_norm(jacobian) > get_scalar(self.model, "M") for jacobian in jacobians)

    def refutes_cone(self):
        return self.compute_max_cone_ratio() > get_scalar(self.model, "c")

    def refutes_start(self):
        sigma, tau = get_scalar(self.model, "sigma"), get_scalar(self.model, "tau")
        c = max(self.compute_max_cone_ratio(), self.model.to_numbers(self.arguments.get("c") or 0))
        limit = min((sigma * tau - 1) / (1 + tau), (1 - sigma) / 2)
        tolerance = 1 + REFERENCE_ERROR
        return (self.has_radius and self.e0 * tolerance >= self.radius) or c * self.e0 + REFERENCE_ERROR >= limit

"""The exact iteration, up to rounding."""

from dataclasses import dataclass, field

import numpy as np

from tests.reference.algebra import (
    compute_distance_to_span,
    compute_norm,
    compute_range_basis,
    factorize_cholesky,
    solve_lower,
    solve_transposed,
)
from tests.reference.dual import OutsideDomain, Unresolved
from tests.reference.model import Model

NEWTON_STEPS = 500
RANK_BITS = 4096  # tells a dependent column from one that is independent by 1e-600


@dataclass(eq=False)
class Orbit:
    """The status `unresolved` means that the reference gave up; what it lists until then is still valid."""

    bits: int
    states: list  # x_0 to x_index
    status: str = "unresolved"
    steps: list = field(default_factory=list)
    alphas: list = field(default_factory=list)
    residuals: list = field(default_factory=list)  # norms, one for each state in U
    deficient: list = field(default_factory=list)  # the indices whose Jacobian lacks full rank
    margins: dict = field(default_factory=dict)  # (index, test) -> relative distance from a tie, in [0, 1]

    @property
    def index(self):
        return len(self.steps)

    @property
    def margin(self):
        return min(self.margins.values(), default=1)

    @property
    def depends_on_exact_rank(self):
        """Whether the status rests on a rank deficiency, which balls alone may be unable to prove."""
        return self.status == "forcing-unavailable" and self.index in self.deficient

    def decide(self, test, left, right):
        self.margins[self.index, test] = abs(left - right) / (left + right)
        return left <= right


def compute_forced_step(mp, matrix, residual, target, guess=None):
    """Return alpha and h in orthonormal coordinates.

    With t = 1/alpha the linearized residual is s = (1 + t T T*)^-1 r, and h = t T* s.
    Since 1/|s| is concave and increasing in t, Newton's method increases from t = 0 to the root.
    A guess of alpha only saves steps.
    """
    gram = np.array([[mp.fdot(a, b) for b in matrix] for a in matrix])
    t, converged = 1 / mp.convert(guess) if guess else mp.zero, False
    for _ in range(NEWTON_STEPS):
        lower = factorize_cholesky(mp, gram * t + np.eye(len(gram), dtype=object))
        s = solve_transposed(mp, lower, solve_lower(mp, lower, residual))
        if converged:
            return 1 / t, s @ matrix * t
        slope = mp.fdot(solve_lower(mp, lower, s), solve_lower(mp, lower, [mp.fdot(row, s) for row in gram]))
        if slope <= 0:
            break
        size = compute_norm(mp, s)
        change = (size / target - 1) * size**2 / slope
        t += change
        if t <= 0:
            break
        converged = abs(change) <= mp.ldexp(t, -mp.prec // 2)
    raise Unresolved


def linearize(model, orbit):
    """Evaluate at the last state, recording the relative distance to the boundary of U, to first order."""
    guards, sizes = [], sum(abs(x) for x in orbit.states[-2:])
    try:
        return model.evaluate(orbit.states[-1], guards)
    finally:
        gaps = [(abs(a.value), sum(abs(d) * sizes[i] for i, d in a.partials.items())) for a in guards]
        orbit.margins[orbit.index, "domain"] = min(
            (gap and gap / (gap + sensitivity) for gap, sensitivity in gaps), default=1
        )


def run_loop(model, orbit, guesses):
    mp = model.mp
    sigma, tau, delta = (model.to_numbers(model.arguments[name]) for name in ("sigma", "tau", "delta"))
    while True:
        image, jacobian = linearize(model, orbit)
        residual = model.orthonormalize_y(model.y_delta - image)
        orbit.residuals.append(size := compute_norm(mp, residual))
        if orbit.decide("discrepancy", size, tau * delta):
            return "discrepancy"
        if orbit.index == model.arguments["max_steps"]:
            return "budget-exhausted"
        basis = [model.orthonormalize_y(column) for column in compute_range_basis(mp, jacobian)]
        if len(basis) < min(jacobian.shape):
            orbit.deficient.append(orbit.index)
        floor = 0 if len(basis) == len(residual) else compute_distance_to_span(mp, residual, basis)
        if orbit.decide("forcing", sigma * size, floor):
            return "forcing-unavailable"
        alpha, step = compute_forced_step(
            mp, model.orthonormalize_map(jacobian), residual, sigma * size, next(guesses, None)
        )
        orbit.alphas.append(alpha)
        orbit.steps.append(solve_transposed(mp, model.x_factor, step))
        orbit.states.append(orbit.states[-1] + orbit.steps[-1])


def compute_orbit(arguments, bits, guesses=()):
    model = Model(arguments, bits)
    orbit = Orbit(bits, [model.x0])
    try:
        orbit.status = run_loop(model, orbit, iter(guesses))
    except OutsideDomain:
        orbit.status = "domain-failure"
    except Unresolved:
        pass
    return orbit


def is_in_agreement(coarse, fine, digits):
    if fine.status == "unresolved" or (coarse.status, coarse.index) != (fine.status, fine.index):
        return False
    pairs = [zip(getattr(fine, n), getattr(coarse, n), strict=True) for n in ("states", "steps", "alphas", "residuals")]
    return all(np.max(abs(a - b)) * 10**digits <= np.max(abs(a)) for pair in pairs for a, b in pair)


def compute_converged_orbit(arguments, digits=40, max_bits=8192):
    """The finer of two runs that agree to `digits` digits (vectors by their largest entry); None for a tie or blow-up.

    The finer run has twice the bits, so expect it to be right to twice as many digits.
    """
    coarse = compute_orbit(arguments, 64 * (digits // 19 + 2))
    while 2 * coarse.bits <= max_bits:
        fine = compute_orbit(arguments, 2 * coarse.bits, coarse.alphas)
        if is_in_agreement(coarse, fine, digits) and fine.margin * 2**coarse.bits > 1:
            if not fine.depends_on_exact_rank or fine.bits >= RANK_BITS:
                return fine
            confirmation = compute_orbit(arguments, RANK_BITS, fine.alphas)
            if is_in_agreement(fine, confirmation, digits):
                return confirmation
            fine = confirmation
        coarse = fine
    return None

"""Compares the enclosures of one step with the step from its centre, recomputed in mpmath."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from flint import arb

from certlm.errors import InputError, LimitExceededError, OutsideDomainError
from certlm.mpmath_check.dual_numbers import MpmathEvaluator, Real
from certlm.mpmath_check.reference_step import ReferenceStep
from certlm.results.run import Step
from certlm.results.table import Renderable, Table

_SLACK_BITS = 24  # The reference may be off by this many bits below the run's last, as a radius may be 0.
_GUARD_BITS = 64


class Comparison(NamedTuple):
    """Decimal text. `distance` is from the reference to the centre of the enclosure; a vector's value is its norm."""

    quantity: str
    reference: str
    distance: str
    radius: str
    inside: bool


@dataclass(frozen=True, eq=False)
class CrossCheck(Renderable):
    """`agrees` is None if the cross-check exceeded its work limit."""

    LABEL = "a second opinion, not a proof"
    index: int
    agrees: bool | None
    reason: str
    precision: int | None = None
    comparisons: tuple[Comparison, ...] = ()

    def render_blocks(self) -> Iterator[str | Table]:
        outcome = {True: "agrees", False: "DISAGREES", None: "not attempted"}[self.agrees]
        yield f"Cross-check of step {self.index} ({self.LABEL}): {outcome}; {self.reason}."
        if self.comparisons:
            rows = [[*row[:-1], "yes" if row.inside else "NO"] for row in self.comparisons]
            yield Table(("quantity", "mpmath", "distance from the centre", "radius", "inside"), rows)


def cross_check(step: Step) -> CrossCheck:
    """Whether the residual, alpha, the step and the next state, computed another way, lie in their enclosures."""
    if not isinstance(step, Step):
        raise InputError("a step of a run is needed, such as run.steps[0]")
    if step.run.instance.functions is not None:
        return CrossCheck(step.index, None, "the mpmath recomputation does not cover a continuous problem")
    bits = max(step.run.precision, 64)
    try:
        # Cancellation can spoil the reference too, so a disagreement must survive a higher precision.
        for factor in (1, 2, 4):
            result = _compare_step(step, bits, factor * (bits + _GUARD_BITS))
            if result.agrees:
                break
    except LimitExceededError as limit:
        if factor == 1:
            return CrossCheck(step.index, None, str(limit))
    return result


def _compare_step(step: Step, run_bits: int, bits: int) -> CrossCheck:
    evaluator, proof, instance = MpmathEvaluator(bits), step.proof, step.run.instance
    mp, head, method = evaluator.mp, instance.head, f"mpmath at {bits} bits"
    if not instance.discretization.is_exact:
        instance = instance.refine_discretization()
        method += f" on the first {instance.head} terms"

    def to_mpf(point: arb) -> Real:
        return mp.mpf(tuple(map(int, point.man_exp())))

    def to_vector(centre: Any) -> list[Real]:
        """On l2, the tail of `centre` is that of x0, with its last entry added to the first tail term."""
        entries = list(map(to_mpf, centre))
        if instance.discretization.is_exact:
            return entries
        first, *remainder = evaluator.evaluate_values(instance.x0)[head:]
        return [*entries[:head], first + entries[head], *remainder]

    def compare_distance(quantity: str, value: Real, distance: Real, radius: arb) -> Comparison:
        inside = distance <= to_mpf(radius) + mp.ldexp(value, -run_bits - _SLACK_BITS)
        return Comparison(quantity, mp.nstr(value, 20), mp.nstr(distance, 3), mp.nstr(to_mpf(radius), 3), inside)

    def compare_scalar(quantity: str, value: Real, ball: arb) -> Comparison:
        return compare_distance(quantity, value, abs(value - to_mpf(ball.mid())), ball.rad())

    try:
        x, centre = to_vector(proof.state.centre), to_vector(proof.next_state.centre)
        reference = ReferenceStep(evaluator, instance, x, mp.ldexp(1, _GUARD_BITS - _SLACK_BITS - 8 - bits))
    except OutsideDomainError as reason:
        return CrossCheck(step.index, False, f"in {method}, {reason}", bits)
    next_iterate = [a + b for a, b in zip(x, reference.h, strict=True)]
    distance = reference.X.compute_norm([a - b for a, b in zip(next_iterate, centre, strict=True)])
    rows = (
        compare_scalar("residual", reference.residual, proof.residual),
        compare_scalar("alpha", reference.alpha, proof.alpha),
        compare_distance("step", reference.X.compute_norm(reference.h), distance, proof.error),
        compare_distance("next state", reference.X.compute_norm(next_iterate), distance, proof.next_state.radius),
    )
    outside = [row.quantity for row in rows if not row.inside]
    finding = f"falls outside the enclosure of: {', '.join(outside)}" if outside else "falls inside every enclosure"
    return CrossCheck(step.index, not outside, f"{method} {finding}", bits, rows)

"""Inputs and results of the hypothesis checker."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from flint import arb, ctx, fmpq

from certlm import limits
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rationals import is_within_magnitude_limit
from certlm.core.arithmetic.vector import Array
from certlm.core.graph.node import Node, substitute_nodes
from certlm.core.hypotheses.constants import compute_norm, evaluate_positive_constant, subtract_nodes
from certlm.core.problem.compiled import CompiledProblem
from certlm.errors import OutsideDomainError, UndecidedError
from certlm_lemmas import Constants, Link, Verdict
from certlm_lemmas.numbers import Number, to_ball

_LIMIT_PRECISION = 128
FALLBACK_RADIUS = arb((1, -20))  # replaces e0 in the choice of r if e0 is not proved positive


@dataclass(frozen=True, eq=False)
class Witnesses:
    """Untrusted exact numbers, from the search or a certificate."""

    radius: arb | None = None  # rounded up to RADIUS_DIGITS digits, it is r where the problem gives none
    cone_pair: tuple[Array, Array] | None = None
    norm_witness: tuple[Array, Array] | None = None  # a point and a direction
    outside_point: Array | None = None  # a point outside U, or past a sign change of a divisor
    lower_bound_pair: tuple[Array, Array] | None = None  # two points whose cone ratio bounds c from below


@dataclass(frozen=True, eq=False)
class HypothesisResult:
    verdict: Verdict
    reason: str
    links: tuple[Link, ...] = ()


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """`findings` has the keys noise, domain, derivative_bound, cone and start. M and c are those that lemmas use."""

    instance: CompiledProblem
    findings: dict[str, HypothesisResult]
    radius: arb | fmpq | None
    M: arb | fmpq | None
    c: arb | fmpq | None
    e0: arb | fmpq | None
    derived_M: fmpq | None
    derived_c: fmpq | None
    initial_misfit: arb | None
    affine: bool
    c_lower: fmpq | None = None  # no smaller c is valid on the declared ball, or else on any admissible ball
    is_cone_refuted: bool = False  # whether every c >= c_lower is proved to violate the start condition

    @property
    def verdicts(self) -> dict[str, Verdict]:
        return {name: finding.verdict for name, finding in self.findings.items()}

    @property
    def c_upper(self) -> fmpq | None:
        """A c that is proved on the ball."""
        return self.derived_c

    @property
    def c_limit(self) -> arb | None:
        """The start condition is c < c_limit. None unless e0 is proved positive."""
        with use_precision(_LIMIT_PRECISION):
            return compute_c_limit(self.instance, self.e0)

    @property
    def e0_is_bound(self) -> bool:
        return self.instance.x_true is None and self.instance.error_bound is not None

    def build_constants(self, exact: bool = False) -> Constants:
        """Evaluate the constants at the current precision or, with `exact`, as rationals and their square roots."""
        instance = self.instance

        def evaluate_constant(declared: Node | None, default: Number | None) -> Number | None:
            return (
                default
                if declared is None or isinstance(default, fmpq)
                else evaluate_positive_constant(declared, exact)
            )

        return Constants(
            sigma=evaluate_positive_constant(instance.sigma, exact),
            tau=evaluate_positive_constant(instance.tau, exact),
            delta=evaluate_positive_constant(instance.delta, exact),
            c=evaluate_constant(instance.c, self.c),
            M=evaluate_constant(instance.M, self.M),
            e0=compute_initial_error(instance, exact),
            radius=evaluate_constant(instance.radius, self.radius),
            cone=self.findings["cone"].verdict,
            noise_bound=self.findings["noise"].verdict,
            ball_in_domain=self.findings["domain"].verdict,
            derivative_bound=self.findings["derivative_bound"].verdict,
            e0_is_bound=self.e0_is_bound,
        )


def compute_initial_error(instance: CompiledProblem, exact: bool = False) -> Number | None:
    """|x0 - x_true|, or else the declared bound on it."""
    if instance.x_true is not None:
        return _resolve_cancellation(
            partial(compute_norm, instance.x_space, subtract_nodes(instance.x0, instance.x_true)), exact
        )
    if instance.error_bound is None:
        return None
    return _resolve_cancellation(partial(evaluate_positive_constant, instance.error_bound), exact)


def _resolve_cancellation(evaluate_e0: Callable[[bool], Number], exact: bool) -> Number:
    """Raise the precision while the ball of e0 contains 0 and FALLBACK_RADIUS, which would give a radius below e0."""
    initial = evaluate_e0(exact)
    e0, precision = to_ball(initial), ctx.prec
    while not (e0 > 0 or e0 < FALLBACK_RADIUS) and precision < limits.PRECISION:
        with use_precision(precision := min(4 * precision, limits.PRECISION)):
            previous, e0 = e0, to_ball(evaluate_e0(True))
        if e0 > 0 and not e0 < FALLBACK_RADIUS:
            return e0
        if e0.is_finite() and 2 * e0.rad() > previous.rad():  # the radius is a truncation error
            break
    return initial


def compute_c_limit(instance: CompiledProblem, e0: Number | None) -> arb | None:
    """min((sigma tau - 1) / (1 + tau), (1 - sigma) / 2) / e0, or None unless `e0` is proved positive."""
    if e0 is None or not to_ball(e0) > 0:
        return None
    sigma, tau = (to_ball(evaluate_positive_constant(node, False)) for node in (instance.sigma, instance.tau))
    c_limit = ((sigma * tau - 1) / (1 + tau)).min((1 - sigma) / 2) / to_ball(e0)
    return c_limit if is_within_magnitude_limit(c_limit) else None


def compute_min_error(instance: CompiledProblem, radius: Number, M: arb | fmpq | None) -> Number:
    """The true e0, or without x_true a lower bound on it. `M` must be proved on the ball of radius 2 `radius`.

    A solution inside that ball has |y_delta - F(x0)| <= M e0 + delta, by the mean value inequality.
    """
    if instance.x_true is not None:
        return compute_norm(instance.x_space, subtract_nodes(instance.x0, instance.x_true), exact=True)
    if M is not None:
        with suppress(UndecidedError, OutsideDomainError):
            residual = subtract_nodes(instance.y_delta, substitute_nodes(instance.forward, {instance.x: instance.x0}))
            excess = compute_norm(instance.y_space, residual, False) - evaluate_positive_constant(instance.delta, False)
            if (distance := (to_ball(excess) / to_ball(M)).min(2 * to_ball(radius)).lower()) > 0:
                return distance
    return fmpq(0)

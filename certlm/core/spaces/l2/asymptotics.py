"""Bounds on a formula in k that hold for every k > head. docs/theory/sequences.md lists the rules.

This is interval arithmetic with endpoints c e^(rate k) k^power (log k)^logs. All failures raise UndecidedError.
"""

from functools import reduce
from typing import NamedTuple

from flint import arb, fmpq

from certlm.core.arithmetic.rationals import get_endpoints
from certlm.core.arithmetic.vector import ZERO, create_object_array
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import Bounded, ElementwiseFunction, FunctionSpec, Hyperbolic, Power, Transcendental
from certlm.core.graph.node import CONSTANT, STATE, Arithmetic, Node, Variable, sort_topologically
from certlm.errors import OutsideDomainError, UndecidedError

# A term graph is a formula in these two, made of elementwise operations and of constants of size 1.
K, X = Variable("k", 1, STATE), Variable("x_k", 1, STATE)

_MAX_EXPONENT = arb(1 << 32)


class Growth(NamedTuple):
    """e^(rate k) k^power (log k)^logs. As tuples, growths are ordered by their size for large k."""

    rate: fmpq = fmpq(0)
    power: fmpq = fmpq(0)
    logs: fmpq = fmpq(0)

    def multiply(self, other: Growth, exponent: fmpq | int = 1) -> Growth:
        return Growth(*(left + exponent * right for left, right in zip(self, other, strict=True)))


FLAT, LOGARITHMIC, LINEAR = Growth(), Growth(logs=fmpq(1)), Growth(power=fmpq(1))


class AsymptoticTerm(NamedTuple):
    c: arb  # exact
    growth: Growth = FLAT

    def __neg__(self) -> AsymptoticTerm:
        return AsymptoticTerm(self.c.neg(exact=True), self.growth)


class Envelope(NamedTuple):
    low: AsymptoticTerm
    high: AsymptoticTerm

    def __neg__(self) -> Envelope:
        return Envelope(-self.high, -self.low)


def _create_upper_term(c: arb, growth: Growth = FLAT) -> AsymptoticTerm:
    if not c.is_finite():
        raise UndecidedError("a bound is not finite")
    return AsymptoticTerm(c.upper(), FLAT if c.is_zero() else growth)


def _raise_to_power(ball: arb, growth: Growth, exponent: fmpq) -> Envelope:
    """(ball * growth) ** exponent, for a positive ball."""
    ball, growth = ball ** arb(exponent), FLAT.multiply(growth, exponent)
    return Envelope(-_create_upper_term(-ball, growth), _create_upper_term(ball, growth))


def _get_positive_part(value: fmpq) -> fmpq:
    return value if value > 0 else fmpq(0)


def create_constant_envelope(ball: arb) -> Envelope:
    return Envelope(-_create_upper_term(-ball), _create_upper_term(ball))


class TailBoundEvaluator:
    """The calculus for all k > head, where head >= 2. Methods on terms return upper bounds."""

    def __init__(self, head: int) -> None:
        self.start = arb(head + 1)
        self.log = self.start.log()

    def compute_envelope(self, term: Node, x: Envelope | None = None) -> Envelope:
        """Bounds on a term graph for every x_k within `x`, with the proof that it is smooth there."""
        context, k = EvaluationContext(Arithmetic.BALL), AsymptoticTerm(arb(1), LINEAR)
        envelopes: dict[Node, Envelope] = {K: Envelope(k, k)} | ({} if x is None else {X: x})
        try:
            for node in sort_topologically([term], lambda node: () if node.level == CONSTANT else node.inputs):
                if node.level == CONSTANT:
                    envelopes[node] = create_constant_envelope(context.evaluate_scalar(node))
                elif node not in envelopes:
                    envelopes[node] = self._bound_operation(node, *(envelopes[operand] for operand in node.inputs))
        except OutsideDomainError as reason:  # of a bound, which no term need attain
            raise UndecidedError(str(reason)) from None
        return envelopes[term]

    def bound_supremum(self, envelope: Envelope) -> arb:
        """An upper bound on every magnitude."""
        c, growth = self._bound_maximum(envelope.high, -envelope.low)
        return (c * self._bound_growth(growth)).abs_upper()

    def bound_norm(self, envelope: Envelope) -> arb:
        """An upper bound on the l2 norm."""
        c, growth = self._bound_maximum(envelope.high, -envelope.low)
        if c.is_zero():
            return ZERO
        first, power = self._normalize_at_start(growth)
        rate, edge, sums = growth.rate + power.max(0) / self.start, self.start - 0.5, []
        if rate < 0:
            sums.append(-1 / (2 * rate).expm1())
        if growth.rate <= 0 and power < -0.5:  # a convex function lies below its mean over each unit interval
            sums.append(edge * (edge / self.start) ** (2 * power) / (-2 * power - 1))
        if not sums:
            raise UndecidedError("its terms are not proved square-summable")
        return _create_upper_term(c * first * reduce(arb.min, sums).sqrt()).c

    def add(self, a: Envelope, b: Envelope) -> Envelope:
        return Envelope(-self._add_terms(-a.low, -b.low), self._add_terms(a.high, b.high))

    def multiply(self, a: Envelope, b: Envelope) -> Envelope:
        corners = [(s.c * t.c, s.growth.multiply(t.growth)) for s in a for t in b]
        low, high = (
            reduce(self._bound_maximum, [_create_upper_term(sign * c, growth) for c, growth in corners])
            for sign in (-1, 1)
        )
        return Envelope(-low, high)

    def _bound_operation(self, node: Node, *inputs: Envelope) -> Envelope:
        if isinstance(node, ElementwiseFunction):
            return self._bound_function(node, *inputs)
        if isinstance(node, Multiply):
            low, high = self.multiply(*inputs)
            return Envelope(AsymptoticTerm(ZERO) if node.inputs[0] is node.inputs[1] and low.c < 0 else low, high)
        if isinstance(node, Negate):
            return -inputs[0]
        if isinstance(node, Add):
            return self.add(*inputs)
        raise UndecidedError("an operation has no asymptotic rule")

    def _bound_function(self, node: ElementwiseFunction, u: Envelope) -> Envelope:
        match rule := node.function.asymptotic_rule:
            case Transcendental.EXP:
                return self._bound_exp(u)
            case Bounded() | Hyperbolic():
                return self._bound_smooth_function(node.function, rule, u)
            case Power(exponent) if u.high.c < 0 and exponent.q == 1 and exponent.p % 2:
                return -self._bound_function(node, -u)
            case Power() | Transcendental.LOG if not u.low.c > 0:
                raise UndecidedError(f"{node.subject} is not proved to stay inside its domain")
            case Power(exponent):
                low, high = u if exponent > 0 else reversed(u)
                return Envelope(_raise_to_power(*low, exponent).low, _raise_to_power(*high, exponent).high)
            case Transcendental.LOG:
                reciprocal = _raise_to_power(*u.low, fmpq(-1)).high
                return Envelope(-self._bound_log_term(reciprocal), self._bound_log_term(u.high))
        raise UndecidedError(f"{node.name} has no asymptotic rule")

    def _bound_smooth_function(self, function: FunctionSpec, rule: Bounded | Hyperbolic, u: Envelope) -> Envelope:
        """For a function that is smooth on the whole real line."""
        growth = self._bound_maximum(u.high, -u.low).growth
        if growth < FLAT and function.on_ball(ZERO).is_zero():  # the mean value theorem keeps the decay
            argument = create_object_array([arb(0, self.bound_supremum(u))])
            context = EvaluationContext(Arithmetic.BALL).bind_variables({X: argument})
            return self.multiply(u, create_constant_envelope(context.evaluate_scalar(function.derivative(X))))
        if isinstance(rule, Hyperbolic):
            growing, decaying = self._bound_exp(u), self._bound_exp(-u)
            total = self.add(growing, decaying if rule.sign > 0 else -decaying)
            return self.multiply(total, create_constant_envelope(arb(0.5)))
        if growth > FLAT:
            return create_constant_envelope(arb(0, rule.bound))
        low, high = -self._bound_coefficient(-u.low, FLAT), self._bound_coefficient(u.high, FLAT)
        if rule.is_monotone:  # the endpoints give a tighter enclosure than a wide ball
            return create_constant_envelope(function.on_ball(low).union(function.on_ball(high)))
        return create_constant_envelope(function.on_ball(low.union(high)))

    def _bound_exp(self, u: Envelope) -> Envelope:
        try:
            low = _raise_to_power(*self._bound_exp_term(-u.low), fmpq(-1)).low
        except UndecidedError:
            low = AsymptoticTerm(ZERO)
        return Envelope(low, self._bound_exp_term(u.high))

    def _bound_exp_term(self, term: AsymptoticTerm) -> AsymptoticTerm:
        """Bounds the exponent by a multiple of 1, log k or k, whichever makes the result grow least."""
        scales = [scale for scale in (FLAT, LOGARITHMIC, LINEAR) if scale >= term.growth]
        if term.c < 0:
            scales = [scale for scale in (LINEAR, LOGARITHMIC) if scale <= term.growth] or [FLAT]
        if not scales or not (c := self._bound_coefficient(term, scales[0]).max(-_MAX_EXPONENT)) <= _MAX_EXPONENT:
            raise UndecidedError("an exponential grows faster than e^(c k); write exp(-u) for 1 / exp(u)")
        if scales[0] == FLAT:
            return _create_upper_term(c.exp())
        exponent = get_endpoints(c)[1]
        return AsymptoticTerm(arb(1), Growth(rate=exponent) if scales[0] == LINEAR else Growth(power=exponent))

    def _bound_log_term(self, term: AsymptoticTerm) -> AsymptoticTerm:
        rate, power, logs = term.growth
        # 0 <= log log k <= log k
        parts = (arb(rate), LINEAR), (arb(power + _get_positive_part(logs)), LOGARITHMIC), (term.c.log(), FLAT)
        return reduce(self._add_terms, (_create_upper_term(*part) for part in parts))

    def _add_terms(self, a: AsymptoticTerm, b: AsymptoticTerm) -> AsymptoticTerm:
        growth = max((term.growth for term in (a, b) if not term.c.is_zero()), default=FLAT)
        return _create_upper_term(self._bound_coefficient(a, growth) + self._bound_coefficient(b, growth), growth)

    def _bound_maximum(self, a: AsymptoticTerm, b: AsymptoticTerm) -> AsymptoticTerm:
        if not a.c * b.c > 0:
            return a if a.c >= b.c else b
        growth = (max if a.c > 0 else min)(a.growth, b.growth)
        return _create_upper_term(self._bound_coefficient(a, growth).max(self._bound_coefficient(b, growth)), growth)

    def _bound_coefficient(self, term: AsymptoticTerm, growth: Growth) -> arb:
        """A c with term <= c * growth."""
        if term.c > 0:
            return (term.c * self._bound_growth(term.growth.multiply(growth, -1))).upper()
        if term.c.is_zero() or term.growth < growth:
            return ZERO
        return (term.c / self._bound_growth(growth.multiply(term.growth, -1))).upper()

    def _normalize_at_start(self, growth: Growth) -> tuple[arb, arb]:
        """(first, power) with growth(k) <= first (k / start)^power e^(rate (k - start))."""
        rate, power, logs = growth
        first = (rate * self.start + power * self.log + logs * self.log.log()).exp()
        return first, (power + _get_positive_part(logs) / self.log).upper()

    def _bound_growth(self, growth: Growth) -> arb:
        """A positive upper bound on a growth."""
        (first, power), rate = self._normalize_at_start(growth), growth.rate
        if rate > 0 or (rate == 0 and not power <= 0):
            raise UndecidedError("it is not proved bounded as k grows")
        if not (power <= 0 or power <= -rate * self.start):
            maximizer = power / -rate
            first *= (maximizer / self.start) ** power * (rate * (maximizer - self.start)).exp()
        return _create_upper_term(first).c

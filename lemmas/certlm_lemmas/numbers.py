"""Balls, rationals and roots of rationals, so that one checker runs both on enclosures and exactly."""

from dataclasses import dataclass
from typing import Self, overload

from flint import arb, fmpq

_MAX_EXACT_BITS = 1 << 18  # Longer rationals stay balls: FLINT converts a very large exponent incorrectly, or aborts.


@dataclass(frozen=True)
class Surd:
    """The irrational x with x |x| = signed_square. Created by `sqrt`; a result of another form becomes a ball."""

    signed_square: fmpq

    def __neg__(self) -> Surd:
        return Surd(-self.signed_square)

    def __mul__(self, other: Number | int) -> Number:
        if isinstance(other, Surd | fmpq | int):
            return _compute_signed_root(self.signed_square * compute_signed_square(other))
        return to_ball(self) * other

    def __truediv__(self, other: Number | int) -> Number:
        return self * reciprocal(other)

    def __rtruediv__(self, other: Number | int) -> Number:
        return Surd(1 / self.signed_square) * other

    def __add__(self, other: Number | int) -> Number:
        ratio = Surd(1 / self.signed_square) * other
        return self * (1 + ratio) if isinstance(ratio, fmpq) else to_ball(self) + other

    def __sub__(self, other: Number | int) -> Number:
        return self + -other

    def __rsub__(self, other: Number | int) -> Number:
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__


@dataclass(frozen=True)
class Absent:
    """A missing input. Arithmetic propagates it, so that a formula's result names the missing input."""

    name: str

    def __neg__(self) -> Self:
        return self

    def __add__(self, other: Term | int) -> Self:
        return self

    __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __add__


type Number = arb | fmpq | Surd
type Term = Number | Absent


def to_ball(number: Number | int) -> arb:
    """An enclosure at the working precision."""
    if isinstance(number, Surd):
        root = arb(abs(number.signed_square)).sqrt()
        return root if number.signed_square > 0 else -root
    return number if isinstance(number, arb) else arb(number)


def simplify_number(number: Number | int) -> Number:
    """The same number, as a rational if it is an integer or a ball of radius zero."""
    if isinstance(number, arb) and number.is_finite() and number.is_exact():
        mantissa, exponent = number.man_exp()
        if mantissa.bit_length() + abs(exponent) <= _MAX_EXACT_BITS:
            return number.fmpq()
    return fmpq(number) if isinstance(number, int) else number


def to_term(number: Number | None, name: str) -> Term:
    return Absent(name) if number is None else simplify_number(number)


def compute_signed_square(number: Surd | fmpq | int) -> fmpq:
    """x |x|, which is rational and increases with x: exact numbers are compared through it."""
    if isinstance(number, Surd):
        return number.signed_square
    return fmpq(number * number if number >= 0 else -number * number)


def _compute_signed_root(value: fmpq) -> Surd | fmpq:
    numerator, denominator = abs(value.p), value.q
    if numerator.is_square() and denominator.is_square():
        return fmpq(numerator.isqrt() if value > 0 else -numerator.isqrt(), denominator.isqrt())
    return Surd(value)


def sqrt(number: Number) -> Number:
    """The root of a number known to be nonnegative, though its ball may extend below 0. NaN if negative."""
    number = simplify_number(number)
    if isinstance(number, fmpq):
        return _compute_signed_root(number) if number >= 0 else arb.nan()
    value = to_ball(number)
    if not value.is_finite():
        return arb.nan()
    return value.sqrt() if value > 0 else value.upper().sqrt().union(0)


@overload
def square(number: Number) -> Number: ...
@overload
def square(number: Term) -> Term: ...
def square(number: Term) -> Term:
    """x^2. The plain product of a wide ball with itself reaches far below 0, and its power can be NaN."""
    if isinstance(number, arb) and number.is_finite() and not number * number > 0:
        low, high = number.abs_lower(), number.abs_upper()
        return (low * low).union(high * high)
    return number * number


@overload
def reciprocal(number: Number | int) -> Number: ...
@overload
def reciprocal(number: Term) -> Term: ...
def reciprocal(number: Term | int) -> Term:
    """1/x, or NaN at 0."""
    if isinstance(number, Absent):
        return number
    number = simplify_number(number)
    return arb.nan() if isinstance(number, fmpq) and number == 0 else 1 / number


def power(base: Term, exponent: int) -> Term:
    """base^exponent for exponent >= 0; exact up to _MAX_EXACT_BITS."""
    if isinstance(base, Absent):
        return base
    if isinstance(base, fmpq) and base.height_bits() * exponent <= _MAX_EXACT_BITS:
        return base**exponent
    return to_ball(base) ** exponent

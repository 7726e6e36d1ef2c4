"""Exact piecewise polynomials, with integer Chebyshev coefficients and one exponent.

A piece (c_0, ..., c_n) denotes 2**exponent (c_0 + 2 sum c_k T_k), with T_k mapped to its subinterval. A function that
rounds returns a `Rounded`, whose error bounds the supremum of the difference from the exact result.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise, starmap, zip_longest
from math import sumprod
from operator import add
from typing import NamedTuple

from flint import arb, ctx, fmpq, fmpz_poly

from certlm import limits
from certlm.core.arithmetic.rationals import get_magnitude_exponent
from certlm.core.arithmetic.vector import UNIT, ZERO
from certlm.deadline import check_deadline
from certlm.errors import InputError, LimitExceededError, UndecidedError

type Piece = tuple[int, ...]

_TRUNCATION_ULPS = 4  # trailing coefficients up to this size are rounding noise
_GUARD_BITS = 16


class Partition:
    """Rational breakpoints, which include both endpoints of the interval."""

    def __init__(self, breakpoints: Iterable[fmpq]) -> None:
        self.breakpoints = tuple(breakpoints)
        self.widths = [right - left for left, right in pairwise(self.breakpoints)]
        if not self.widths or min(self.widths) <= 0:
            raise InputError("the breakpoints of the interval must be strictly increasing")
        if len(self.widths) > limits.PIECES:
            raise InputError(f"the interval is split into more than {limits.PIECES} pieces, which is the limit")
        self.length = self.breakpoints[-1] - self.breakpoints[0]
        self.root_length = arb(self.length).sqrt().abs_upper()  # an upper bound
        self._text = f"Partition({', '.join(map(str, self.breakpoints))})"

    def __repr__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Partition) and self._text == other._text


@dataclass(frozen=True)
class Polynomial:
    partition: Partition
    pieces: tuple[Piece, ...]
    exponent: int

    @cached_property
    def bound_ulps(self) -> int:
        return max(map(sum_magnitudes, self.pieces))

    @cached_property
    def bound(self) -> arb:
        """An upper bound on the supremum of the magnitude."""
        return arb((self.bound_ulps, self.exponent))

    @cached_property
    def laurent_polynomials(self) -> list[fmpz_poly]:
        return list(map(_convert_to_laurent, self.pieces))

    @cached_property
    def rounded_copies(self) -> dict[int, Rounded]:
        """The cache of `reduce_precision`."""
        return {}

    @property
    def bit_length(self) -> int:
        return self.bound_ulps.bit_length()

    @property
    def magnitude_exponent(self) -> int:
        return self.exponent + self.bit_length

    @cached_property
    def degree(self) -> int:
        return max(map(len, self.pieces)) - 1

    def __neg__(self) -> Polynomial:
        return Polynomial(self.partition, tuple(tuple([-c for c in piece]) for piece in self.pieces), self.exponent)


class Rounded(NamedTuple):
    polynomial: Polynomial
    error: arb


def sum_magnitudes(piece: Sequence[int]) -> int:
    return 2 * sum(map(abs, piece)) - abs(piece[0])


def create_zero(partition: Partition) -> Polynomial:
    return Polynomial(partition, ((0,),) * len(partition.widths), 0)


def shift_pieces(partition: Partition, pieces: Sequence[Sequence[int]], exponent: int, shift: int) -> Rounded:
    """Raise the exponent by `shift`, and drop the trailing coefficients that are then negligible."""
    results, error_ulps, half = [], 0, 1 << max(shift, 0) >> 1
    for piece in pieces:
        values = (
            [(c + half) >> shift for c in piece] if shift > 0 else [c << -shift for c in piece] if shift else [*piece]
        )
        piece_error, threshold = (2 * len(values) * (shift > 0 and any(piece)), _TRUNCATION_ULPS * (shift > 0))
        while len(values) > 1 and abs(values[-1]) <= threshold:
            piece_error += 4 * abs(values.pop())  # in half ulps
        results.append(tuple(values))
        error_ulps = max(error_ulps, piece_error)
    polynomial = Polynomial(partition, tuple(results), exponent + shift)
    if polynomial.degree > limits.DEGREE:
        raise LimitExceededError(f"a function needs a degree above {limits.DEGREE}, which is the limit")
    return Rounded(polynomial, arb((error_ulps, exponent + shift - 1)))


def round_pieces(partition: Partition, pieces: Sequence[Sequence[int]], exponent: int) -> Rounded:
    """Round the largest coefficient to the current precision."""
    bit_length = max(max(max(piece), -min(piece)) for piece in pieces).bit_length()
    if not bit_length:
        return Rounded(create_zero(partition), ZERO)
    if abs(exponent + bit_length) > 4 * limits.EXPONENT:
        raise LimitExceededError(f"a function is past the limit of 2**±{limits.EXPONENT} on magnitudes")
    return shift_pieces(partition, pieces, exponent, max(0, bit_length - ctx.prec))


def set_exponent(polynomial: Polynomial, exponent: int) -> Rounded:
    return shift_pieces(polynomial.partition, polynomial.pieces, polynomial.exponent, exponent - polynomial.exponent)


def _round_down(ball: arb, exponent: int) -> int:
    """The floor of the midpoint divided by 2**exponent."""
    mantissa, ball_exponent = map(int, ball.mid().man_exp())
    shift = ball_exponent - exponent if mantissa else 0
    return mantissa << shift if shift >= 0 else mantissa >> -shift


def round_balls(partition: Partition, pieces: Sequence[Sequence[arb]]) -> Rounded:
    """The polynomial whose coefficients are the rounded midpoints of these balls."""
    if not all(ball.is_finite() for piece in pieces for ball in piece):
        raise UndecidedError("a function has no finite enclosure")
    exponent = max(get_magnitude_exponent(ball.mid()) for piece in pieces for ball in piece) - ctx.prec - _GUARD_BITS
    exponent = max(exponent, -3 * limits.EXPONENT)
    integer_pieces, error = [], ZERO
    for piece in pieces:
        integers, piece_error = [], ZERO
        for index, ball in enumerate(piece):
            integers.append(_round_down(ball, exponent))
            piece_error += (ball - arb((integers[-1], exponent))).abs_upper() * (2 if index else 1)
        integer_pieces.append(integers)
        error = error.max(piece_error)
    # Common trailing zero bits are removed, so that a short number such as 1 stays exact.
    zero_bits = min(((c & -c).bit_length() - 1 for piece in integer_pieces for c in piece if c), default=0)
    result = round_pieces(partition, [[c >> zero_bits for c in p] for p in integer_pieces], exponent + zero_bits)
    return Rounded(result.polynomial, result.error + error)


def add_polynomials(left: Polynomial, right: Polynomial) -> Rounded:
    if not (left.bound_ulps and right.bound_ulps):
        return Rounded(left if left.bound_ulps else right, ZERO)
    min_exponent = max(left.magnitude_exponent, right.magnitude_exponent) - 2 * ctx.prec - _GUARD_BITS
    exponent = max(min(left.exponent, right.exponent), min_exponent)
    (left, left_error), (right, right_error) = (
        (term, ZERO) if term.exponent == exponent else set_exponent(term, exponent) for term in (left, right)
    )
    sums = [list(starmap(add, zip_longest(p, q, fillvalue=0))) for p, q in zip(left.pieces, right.pieces, strict=True)]
    result = round_pieces(left.partition, sums, exponent)
    return Rounded(result.polynomial, result.error + left_error + right_error)


def reduce_precision(polynomial: Polynomial) -> Rounded:
    """A copy with up to 32 bits more than the current precision."""
    if (bits := ctx.prec // 16 * 16 + 16) + 16 >= polynomial.bit_length:
        return Rounded(polynomial, ZERO)
    if bits not in polynomial.rounded_copies:
        polynomial.rounded_copies[bits] = set_exponent(polynomial, polynomial.magnitude_exponent - bits)
    return polynomial.rounded_copies[bits]


def _convert_to_laurent(piece: Sequence[int]) -> fmpz_poly:
    """With 2 T_k = z**k + z**-k, a piece of degree n is z**-n times this polynomial."""
    return fmpz_poly([*piece[:0:-1], *piece])


def _multiply_exactly(left: Polynomial, right: Polynomial) -> list[fmpz_poly]:
    """For each piece, the coefficients of the product."""
    factors = zip(left.laurent_polynomials, right.laurent_polynomials, left.pieces, right.pieces, strict=True)
    return [(f * g).right_shift(len(p) + len(q) - 2) for f, g, p, q in factors]


def multiply_polynomials(left: Polynomial, right: Polynomial) -> Rounded:
    check_deadline()
    partition, exponent = left.partition, left.exponent + right.exponent
    if not (left.bound_ulps and right.bound_ulps):
        return Rounded(create_zero(partition), ZERO)
    if left.degree == 0 or right.degree == 0:
        pairs = zip(*((left.pieces, right.pieces) if left.degree == 0 else (right.pieces, left.pieces)), strict=True)
        return round_pieces(partition, [[factor * c for c in piece] for (factor,), piece in pairs], exponent)
    products, pieces, tail_bound = _multiply_exactly(left, right), [], 0
    negligible_bits = max(product.height_bits() for product in products) - ctx.prec - 8
    for product in products:
        # About half of the coefficients are negligible, and converting them would dominate the cost.
        length = max(1, product.length() // 2)
        while (tail := product.right_shift(length)).height_bits() > max(negligible_bits, 0):
            length += 4 + length // 8
        tail_bound = max(tail_bound, 2 * tail.length() << tail.height_bits())
        pieces.append(list(map(int, product.truncate(length).coeffs())) or [0])
    result = round_pieces(partition, pieces, exponent)
    return Rounded(result.polynomial, result.error + arb((tail_bound, exponent)))


def combine_polynomials(terms: Sequence[Polynomial], factors: Sequence[arb]) -> Rounded:
    """The sum of terms[i] factors[i]. The error covers the radii of the factors."""
    pairs = list(zip(terms, factors, strict=True))
    if not all(factor.is_finite() for factor in factors):
        raise UndecidedError("a function has no finite enclosure")
    exponent = max(term.magnitude_exponent + get_magnitude_exponent(factor) for term, factor in pairs)
    exponent = max(exponent - ctx.prec - _GUARD_BITS - max(term.bit_length for term in terms), -3 * limits.EXPONENT)
    integers = [_round_down(factor, exponent - term.exponent) for term, factor in pairs]
    error = sum((term.bound * (factor.rad() + arb((1, exponent - term.exponent))) for term, factor in pairs), ZERO)
    pieces = [
        [int(sumprod(integers, column)) for column in zip_longest(*pieces, fillvalue=0)]
        for pieces in zip(*(term.pieces for term in terms), strict=True)
    ]
    result = round_pieces(terms[0].partition, pieces, exponent)
    return Rounded(result.polynomial, result.error + error)


@lru_cache(maxsize=64)
def _tabulate_means(count: int, bits: int) -> list[int]:
    """2**bits times the means of T_k, rounded down. The mean is 1 / (1 - k**2) for even k, and 0 for odd k."""
    return [0 if k % 2 else (1 << bits) // (1 - k * k) for k in range(count)]


def enclose_inner_products(terms: Sequence[Polynomial], other: Polynomial) -> list[arb]:
    """The integral of each term times `other`, from the moments of `other` against the T_k."""
    bits, totals = ctx.prec // 16 * 16 + 2 * _GUARD_BITS, [ZERO] * len(terms)
    for index, (piece, width) in enumerate(zip(other.pieces, other.partition.widths, strict=True)):
        length = max(len(term.pieces[index]) for term in terms)
        means = _tabulate_means((length + len(piece)) // 16 * 16 + 16, bits)
        if length == 1:
            moments = [2 * sumprod(piece, means[: len(piece)]) - piece[0] * means[0]]
        else:
            product = (other.laurent_polynomials[index] * _convert_to_laurent(means)).right_shift(
                len(piece) + len(means) - 2
            )
            moments = [*map(int, product.truncate(length).coeffs()), *[0] * length]
        for position, term in enumerate(terms):
            c = term.pieces[index]
            totals[position] += arb(2 * sumprod(c, moments[: len(c)]) - c[0] * moments[0]) * width
    error = UNIT * other.bound_ulps * other.partition.length
    return [
        (total + error * term.bound_ulps) * arb((1, term.exponent + other.exponent - bits))
        for total, term in zip(totals, terms, strict=True)
    ]


def enclose_inner_product(left: Polynomial, right: Polynomial) -> arb:
    """The integral of the product."""
    total, shift = ZERO, max(0, ctx.prec + _GUARD_BITS - max(left.bit_length, right.bit_length))
    for product, width in zip(_multiply_exactly(left, right), left.partition.widths, strict=True):
        first, *others = [int(coefficient) for coefficient in product.coeffs()[::2]] or [0]
        terms = [(c << shift + 1) // (1 - 4 * k * k) for k, c in enumerate(others, 1)]
        total += (arb((first << shift) + sum(terms)) + UNIT * len(terms)) * width
    return total * arb((1, left.exponent + right.exponent - shift))


def integrate_polynomial(polynomial: Polynomial, from_right: bool = False) -> Rounded:
    """The integral from the left endpoint to t, or from t to the right endpoint."""
    partition, sign = polynomial.partition, -1 if from_right else 1
    shift = max(0, ctx.prec - polynomial.bit_length) + _GUARD_BITS
    shift += max(0, partition.length.q.bit_length() - partition.length.p.bit_length())
    results, start_value, error_ulps = [], 0, 0
    for piece, width in zip(polynomial.pieces[::sign], partition.widths[::sign], strict=True):
        padded, numerator, denominator = (*piece, 0, 0), sign * int(width.p) << shift, 4 * int(width.q)
        tail = [(padded[k - 1] - padded[k + 1]) * numerator // (denominator * k) for k in range(1, len(piece) + 1)]
        odd_part = 2 * sign * sum(tail[::2])
        results.append([start_value + odd_part - 2 * sum(tail[1::2]), *tail])
        start_value += 2 * odd_part
        error_ulps += 4 * len(tail) * any(piece)  # each division errs by under 1, times 2 |T_k - T_k(start)|
    result = round_pieces(partition, results[::sign], polynomial.exponent - shift)
    return Rounded(result.polynomial, result.error + arb((error_ulps, polynomial.exponent - shift)))


def enclose_value(polynomial: Polynomial, index: int, point: fmpq) -> arb:
    """The value of piece `index` at a point of its closed subinterval."""
    partition, piece = polynomial.partition, polynomial.pieces[index]
    position = 2 * (point - partition.breakpoints[index]) / partition.widths[index] - 1
    numerator, denominator = int(position.p), int(position.q)
    if abs(numerator) == denominator:
        return arb((2 * (sum(piece[::2]) + numerator * sum(piece[1::2])) - piece[0], polynomial.exponent))
    # In Clenshaw's recurrence, an error at step k acts as an error of coefficient k.
    shift, current, previous = max(0, ctx.prec - polynomial.bit_length) + _GUARD_BITS, 0, 0
    for c in piece[:0:-1]:
        current, previous = (c << shift + 1) + 2 * numerator * current // denominator - previous, current
    value = (piece[0] << shift) + numerator * current // denominator - previous
    return (arb(value) + UNIT * len(piece)) * arb((1, polynomial.exponent - shift))

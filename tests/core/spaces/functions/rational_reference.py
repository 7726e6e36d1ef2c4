"""An exact reference for piecewise polynomials: one rational polynomial in t for each piece."""

from itertools import pairwise

from flint import arb, fmpq, fmpq_poly, fmpz_poly

from certlm.core.spaces.functions.model import FunctionModel
from certlm.core.spaces.functions.polynomial import Partition, Polynomial

UNIT_INTERVAL = Partition([fmpq(0), fmpq(1)])
LONG_INTERVAL = Partition([fmpq(0), fmpq(4)])
THREE_PIECES = Partition([fmpq(-1), fmpq(1, 3), fmpq(1, 2), fmpq(2)])


def create_polynomial(*coefficients, exponent=0, partition=UNIT_INTERVAL):
    return Polynomial(partition, (coefficients,) * len(partition.widths), exponent)


def create_constant_model(value, *radii):
    return FunctionModel(create_polynomial(value, partition=LONG_INTERVAL), *map(arb, radii))


def draw_polynomial(rng, partition):
    """The coefficients have 3 to 90 bits and may decay geometrically."""
    degree, bit_count, decay = rng.choice([0, 1, 2, 9]), rng.choice([3, 14, 90]), rng.choice([0, 0, 7])
    pieces = tuple(
        tuple(rng.randint(-(1 << bit_count), 1 << bit_count) >> decay * k for k in range(degree + 1))
        for _ in partition.widths
    )
    return Polynomial(partition, pieces, rng.choice([-70, -5, 0, 9]) - bit_count)


def get_upper_endpoint(ball):
    return ball.mid().fmpq() + ball.rad().fmpq()


def assert_contains(ball, value):
    assert abs(ball.mid().fmpq() - value) <= ball.rad().fmpq()


def assert_tight_bound(bound, value):
    assert value <= get_upper_endpoint(bound) <= value * fmpq(101, 100)


def expand_series(coefficients, start, stop):
    """sum coefficients[k] T_k, with T_k mapped to [start, stop]."""
    series = sum((fmpq_poly(fmpz_poly.chebyshev_t(k)) * c for k, c in enumerate(coefficients)), fmpq_poly())
    return series(fmpq_poly([-start - stop, 2]) / (stop - start))


def expand_pieces(polynomial):
    unit, intervals = fmpq(2) ** polynomial.exponent, pairwise(polynomial.partition.breakpoints)
    return [
        expand_series([first, *(2 * c for c in others)], *interval) * unit
        for (first, *others), interval in zip(polynomial.pieces, intervals, strict=True)
    ]


def measure_distance(polynomial, expected_pieces):
    """The largest sum of the magnitudes of the Chebyshev coefficients of the difference, which bounds its supremum."""
    distances, intervals = [], pairwise(polynomial.partition.breakpoints)
    for actual, expected, (start, stop) in zip(expand_pieces(polynomial), expected_pieces, intervals, strict=True):
        difference, distance = (actual - expected)(fmpq_poly([start + stop, stop - start]) / 2), fmpq(0)
        while (degree := difference.degree()) >= 0:
            basis = fmpq_poly(fmpz_poly.chebyshev_t(degree))
            coefficient = difference[degree] / basis[degree]
            difference, distance = difference - basis * coefficient, distance + abs(coefficient)
        distances.append(distance)
    return max(distances)


def integrate_pieces(pieces, partition):
    """The integral from the left endpoint to t, by pieces."""
    antiderivatives, total = [], fmpq(0)
    for piece, (start, stop) in zip(pieces, pairwise(partition.breakpoints), strict=True):
        antiderivatives.append(piece.integral() - piece.integral()(start) + total)
        total = antiderivatives[-1](stop)
    return antiderivatives

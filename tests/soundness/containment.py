"""Whether an enclosure holds a value of the reference. The comparison itself uses no ball arithmetic."""

import numpy as np
from flint import arb, fmpq

from certlm_lemmas.numbers import Surd
from tests.reference.model import get_mp_context

mp = get_mp_context(8192)
REFERENCE_ERROR = mp.ldexp(1, -350)  # of a vector's largest entry; the reference has 512 bits or more


def get_midpoint(number):
    """The midpoint of a ball, or the value of an exact number."""
    if isinstance(number, Surd):
        return mp.sqrt(get_midpoint(number.signed_square))
    if isinstance(number, fmpq):
        return mp.mpf(int(number.p)) / int(number.q)
    if isinstance(number, arb):
        assert number.is_finite(), "a ball that is not finite holds everything"
        return mp.mpf(tuple(map(int, number.mid().man_exp())))
    return mp.convert(number)


def get_midpoints(numbers):
    return np.frompyfunc(get_midpoint, 1, 1)(numbers)


def get_radius(number):
    return get_midpoint(number.rad()) if isinstance(number, arb) else mp.zero


def get_upper_bound(number):
    return get_midpoint(number) + get_radius(number)


def to_exact_ball(value):
    sign, mantissa, exponent, _ = mp.convert(value)._mpf_
    return arb((int(-mantissa if sign else mantissa), exponent))


def to_exact_balls(values):
    return np.frompyfunc(to_exact_ball, 1, 1)(values)


def contains_value(balls, values, scale=0):
    """For numbers or arrays. `scale` is the size of the terms from which the reference formed small values."""
    balls, values = np.ravel(np.array(balls, object)), get_midpoints(np.ravel(np.array(values, object)))
    slack = REFERENCE_ERROR * max(*abs(values), scale)
    return all(
        abs(get_midpoint(ball) - value) <= get_radius(ball) + slack for ball, value in zip(balls, values, strict=True)
    )


def is_narrow(balls, bits):
    """Whether every radius is below 2^-bits of the largest entry."""
    balls = np.ravel(np.array(balls, object))
    return max(map(get_radius, balls)) <= mp.ldexp(max(abs(get_midpoints(balls))), -bits)


def is_positive_semidefinite(matrix):
    matrix = np.array(matrix)
    while len(matrix):
        if matrix[0, 0] <= 0:
            return matrix[0, 0] == 0 and not matrix[0].any() and is_positive_semidefinite(matrix[1:, 1:])
        matrix = matrix[1:, 1:] - np.outer(matrix[0, 1:], matrix[0, 1:]) / matrix[0, 0]
    return True


def contains_point(enclosure, reference, point):
    """Whether a point lies in both the ball and the ellipsoid of an enclosure, in the norm of a reference model."""
    shift, slack = (
        get_midpoints(point) - get_midpoints(enclosure.centre),
        REFERENCE_ERROR * max(abs(get_midpoints(point))),
    )
    if reference.compute_x_norm(shift) > get_upper_bound(enclosure.radius) * (1 + REFERENCE_ERROR) + slack:
        return False
    if enclosure.shape is None:
        return True
    balls = np.array(enclosure.shape.tolist(), object)
    widths = np.diag([sum(map(get_radius, row)) + slack * (slack + max(abs(shift))) for row in balls])
    return is_positive_semidefinite(get_midpoints(balls) + widths - np.outer(shift, shift))

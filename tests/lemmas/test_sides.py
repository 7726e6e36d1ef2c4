"""Recompute both sides of each link in floats, because a verdict does not detect a small omitted term."""

from math import hypot, sqrt

import pytest
from flint import fmpq

from certlm_lemmas.stopping_bound import check_run
from tests.lemmas.dense import CHECKERS, create_weighted_constants, create_weighted_step, get_link

sigma, tau, delta, c, M, e0, radius, gamma = 0.5, 5, 0.25, 0.01, 10, 5, 6, 1.5
R, H, E, alpha = 10, 2, sqrt(17.645), 5.75
w, noise, R_next, misfit = hypot(0.225, 0.1), hypot(0.2, 0.08), hypot(3.01, 4), hypot(7.8, 6.08)
D = E**2 - (2 * 1.4**2 + 1.5**2 / 2)
SIDES = {
    "sigma": (0, sigma * (1 - sigma)),
    "R5": (misfit, R + noise),
    "R6": (w, c * e0 * R + (1 + c * e0) * delta),
    "R8": ((1 + c * e0 * (1 + tau)) / tau, sigma / gamma),
    "E3": (25, (sigma * R / gamma) ** 2 + alpha * E**2),
    "E4": ((1 - gamma**-2) * (sigma * R) ** 2, alpha * E**2),
    "E5": (alpha, 2 * sigma * M**2 / (1 - sigma)),
    "F5": (H**2 + 2 * sigma * R * (sigma * R - w) / alpha, D),
    "T1c": (c * e0 * (1 + tau), sigma * tau - 1),
    "T2b": (E + e0, 2 * radius),
    "T5b": (hypot(4.99, 2), R + R_next),
    "T7a": ((sigma - c * H) * R, (1 + c * H) * R_next),
    "T7b": ((1 - c * H) * R_next, (sigma + c * H) * R),
    "T8": ((1 - c * e0) * R_next, (sigma + c * e0) * R),
}
CONSTANTS = create_weighted_constants(gamma="3/2")


def approximate_sides(actual):
    return pytest.approx((float(actual.left), float(actual.right)), rel=1e-12)


@pytest.mark.parametrize("name", SIDES)
def test_step_link_values_match_reference(name):
    checks = [checker(create_weighted_step(), CONSTANTS) for checker in CHECKERS]
    actual = next(x for check in checks for x in check.links + check.premises if x.name == name)
    assert SIDES[name] == approximate_sides(actual)


def test_run_link_values_match_reference():
    check = check_run([fmpq(10), fmpq(5), fmpq(2), fmpq(1)], True, fmpq(10), CONSTANTS)
    gain = 2 * (1 - 1 / gamma) * sigma * (1 - sigma) * (tau * delta) ** 2
    assert approximate_sides(get_link(check, "T11")) == (3 * gain, (M * e0) ** 2)
    assert approximate_sides(get_link(check, "T10b")) == (2, ((sigma + c * e0) / (1 - c * e0)) ** 2 * 10)
    assert approximate_sides(get_link(check, "T9b")) == (10 + delta, 11)

"""Special functions of formulas: for each, its value, its derivative and the open interval on which it is smooth."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple


class SpecialFunction(NamedTuple):
    value: Callable
    derivative: Callable
    low: float = -inf
    high: float = inf


def compute_gaussian(mp, t):
    return 2 * mp.exp(-t * t) / mp.sqrt(mp.pi)


def compute_dawson(mp, t):
    return mp.erfi(t) * mp.exp(-t * t) * mp.sqrt(mp.pi) / 2


SPECIAL_FUNCTIONS = {
    "erf": SpecialFunction(lambda mp, t: mp.erf(t), compute_gaussian),
    "erfc": SpecialFunction(lambda mp, t: mp.erfc(t), lambda mp, t: -compute_gaussian(mp, t)),
    "erfcx": SpecialFunction(
        lambda mp, t: mp.erfc(t) * mp.exp(t * t),
        lambda mp, t: (2 * t * mp.erfc(t) - compute_gaussian(mp, t)) * mp.exp(t * t),
    ),
    "dawsn": SpecialFunction(compute_dawson, lambda mp, t: 1 - 2 * t * compute_dawson(mp, t)),
    "expit": SpecialFunction(lambda mp, t: mp.sigmoid(t), lambda mp, t: mp.sigmoid(t) * mp.sigmoid(-t)),
    "gamma": SpecialFunction(lambda mp, t: mp.gamma(t), lambda mp, t: mp.gamma(t) * mp.digamma(t)),
    "loggamma": SpecialFunction(lambda mp, t: mp.loggamma(t), lambda mp, t: mp.digamma(t), 0),
    "j0": SpecialFunction(lambda mp, t: mp.besselj(0, t), lambda mp, t: -mp.besselj(1, t)),
    "i1": SpecialFunction(lambda mp, t: mp.besseli(1, t), lambda mp, t: mp.besseli(1, t, derivative=1)),
    "sinc": SpecialFunction(lambda mp, t: mp.sincpi(t), lambda mp, t: t and (mp.cospi(t) - mp.sincpi(t)) / t),
    "log10": SpecialFunction(lambda mp, t: mp.log10(t), lambda mp, t: 1 / (t * mp.ln10), 0),
    "arcsin": SpecialFunction(lambda mp, t: mp.asin(t), lambda mp, t: 1 / mp.sqrt(1 - t * t), -1, 1),
    "arcsinh": SpecialFunction(lambda mp, t: mp.asinh(t), lambda mp, t: 1 / mp.hypot(1, t)),
    "arctanh": SpecialFunction(lambda mp, t: mp.atanh(t), lambda mp, t: 1 / (1 - t * t), -1, 1),
}

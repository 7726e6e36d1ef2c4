"""Special functions and their first two derivatives, against mpmath."""

import math

import mpmath
import numpy as np
import pytest
from flint import arb
from scipy import special

import certlm
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import create_object_array
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic
from tests.soundness.containment import contains_value

mp = mpmath.MPContext()
mp.prec = 160
HALF = mp.mpf(0.5)


def compute_faddeeva(z):
    return mp.exp(-z * z) * mp.erfc(-1j * z)


# For each formula, the reference and points of its domain.
CASES = {
    "erf(x)": (mp.erf, -3, 0),
    "erfc(x)": (mp.erfc, -1, 5),
    "erfcx(x)": (lambda u: mp.erfc(u) * mp.exp(u * u), -2, 30),
    "erfi(x)": (mp.erfi, 0, 2),
    "dawsn(x)": (lambda u: compute_faddeeva(u).imag * mp.sqrt(mp.pi) / 2, -1, 8),
    "ndtr(x)": (mp.ncdf, -5, 1),
    "erfinv(x)": (mp.erfinv, -0.75),
    "voigt_profile(x, 1, 0.5)": (
        lambda u: compute_faddeeva((u + 0.5j) / mp.sqrt(2)).real / mp.sqrt(2 * mp.pi),
        0,
        7,
    ),
    "gamma(x)": (mp.gamma, -1.5, 6),
    "gammaln(x)": (lambda u: mp.loggamma(u).real, -2.5, 1),
    "digamma(x)": (mp.digamma, -0.5, 3),
    "polygamma(2, x)": (lambda u: mp.psi(2, u), -1.25, 2),
    "beta(x, 2)": (lambda u: mp.beta(u, 2), 0.5),
    "gammainc(2.5, x)": (lambda u: mp.gammainc(2.5, 0, u, regularized=True), 0.25, 20),
    "gammaincc(0.5, x)": (lambda u: mp.gammainc(0.5, u, regularized=True), 3),
    "exp1(x)": (mp.e1, 0.125, 30),
    "expi(x)": (mp.ei, -3, 0.375, 20),
    "sici(x)[0]": (mp.si, 0, -2, 40),
    "sici(x)[1]": (lambda u: mp.ci(abs(u)), -2, 0.25, 40),
    "fresnel(x)[0]": (mp.fresnels, 0, -2.5, 6),
    "fresnel(x)[1]": (mp.fresnelc, 0, -2.5, 6),
    "j0(x)": (mp.j0, 0, -3, 40),
    "jv(0.5, x)": (lambda u: mp.besselj(HALF, u), 0.5, 5),
    "jv(1.5, x)": (lambda u: mp.besselj(1.5, u), 0.5, 9),
    "yv(0.25, x)": (lambda u: mp.bessely(0.25, u), 0.5, 20),
    "i1(x)": (lambda u: mp.besseli(1, u), 0, -2),
    "iv(0.5, x)": (lambda u: mp.besseli(HALF, u), 2),
    "i0e(x)": (lambda u: mp.besseli(0, u) * mp.exp(-abs(u)), -2, 50),
    "kv(0.25, x)": (lambda u: mp.besselk(0.25, u), 0.5, 12),
    "kve(1.25, x)": (lambda u: mp.besselk(1.25, u) * mp.exp(u), 2),
    "spherical_jn(1, x)": (lambda u: mp.sqrt(mp.pi / (2 * u)) * mp.besselj(1.5, u), 3),
    "sinc(x)": (mp.sincpi, 0, 1, -7.5),
    "expit(x)": (mp.sigmoid, -3),
    "logit(x)": (lambda u: mp.log(u / (1 - u)), 0.25),
    "log10(x) + log2(x) + exp2(x)": (lambda u: mp.log10(u) + mp.log(u, 2) + 2**u, 3),
    "cbrt(x)": (lambda u: mp.sign(u) * mp.cbrt(abs(u)), -8, 2),
    "arcsin(x) + 2 * arccos(x)": (lambda u: mp.asin(u) + 2 * mp.acos(u), -0.5),
    "arcsinh(x) + arctanh(x)": (lambda u: mp.asinh(u) + mp.atanh(u), -0.5),
    "arccosh(x)": (mp.acosh, 2),
    "arctan2(x, -1) + arctan2(1, x)": (lambda u: mp.atan2(u, -1) + mp.atan2(1, u), -2, 0.5),
    "arctan2(0, x)": (lambda u: mp.atan2(0, u), -2, 1),
    "hypot(x, 2) + logaddexp(x, 1) + deg2rad(x)": (
        lambda u: mp.hypot(u, 2) + mp.log(mp.exp(u) + mp.e) + mp.radians(u),
        -1,
    ),
}


def create_problem(forward, x0, data_size=1):
    return certlm.Problem(forward, x0=x0, y_delta=np.zeros(data_size), delta=1)


def enclose_derivatives(instance, ball, bits):
    with use_precision(bits):
        context = EvaluationContext(Arithmetic.BALL).bind_variables({instance.x: create_object_array([ball])})
        direction = create_object_array([arb(1)])
        nodes = (instance.forward, instance.derivative, instance.second_derivative)
        return [context.evaluate_direction(node, instance.v, direction)[0] for node in nodes]


def check_enclosures(forward, reference, points):
    instance = create_problem(forward, points[0]).instance
    for point in points:
        for bits, radius, relative_width in ((12, 2.0**-9, math.inf), (80, 2.0**-60, 2.0**-30)):
            balls = enclose_derivatives(instance, arb(point, radius), bits)
            for sample in (mp.mpf(point) - radius, mp.mpf(point) + radius):
                for ball, expected in zip(balls, mp.diffs(reference, sample, 2), strict=True):
                    assert contains_value(ball, expected)
                    assert float(ball.rad()) <= relative_width * (1 + abs(expected))
        floats = EvaluationContext(Arithmetic.FLOAT).bind_variables({instance.x: np.array([float(point)])})
        assert floats[instance.forward][0] == pytest.approx(float(reference(mp.mpf(point))), rel=1e-9, abs=1e-15)


@pytest.mark.parametrize("formula", CASES)
def test_enclosures_contain_reference(formula):
    check_enclosures(formula, CASES[formula][0], CASES[formula][1:])


@pytest.mark.parametrize(
    ("forward", "reference"),
    [
        (lambda x: special.wofz((1 - 0.5j) * x).imag, lambda u: compute_faddeeva((1 - 0.5j) * u).imag),
        (lambda x: special.loggamma((1 + 2j) * x).imag, lambda u: mp.loggamma((1 + 2j) * u).imag),
        (lambda x: np.subtract(*special.fresnel(x)), lambda u: mp.fresnels(u) - mp.fresnelc(u)),
        (lambda x: np.subtract(*special.sici(x)), lambda u: mp.si(u) - mp.ci(abs(u))),
        (lambda x: special.erf(x + 1j).real, lambda u: mp.erf(u + 1j).real),
        (lambda x: math.erf(x) + math.gamma(x) + math.hypot(x, 1), lambda u: mp.erf(u) + mp.gamma(u) + mp.hypot(u, 1)),
    ],
)
def test_python_functions_contain_reference(forward, reference):
    check_enclosures(forward, reference, (-1.5, 2))


@pytest.mark.parametrize(
    "formula",
    [
        *["j0(x)", "jv(1.5, x)", "yv(0.25, x)", "i1(x)", "kv(0.25, x)", "sinc(x)", "erfcx(x - 2)", "erf(x)"],
        *["exp1(x)", "expi(x)", "sici(x)[0]", "sici(x)[1]"],
    ],
)
def test_wide_ball_contains_reference(formula):
    reference = CASES[formula][0] if formula in CASES else lambda u: CASES["erfcx(x)"][0](u - 2)
    ball = enclose_derivatives(create_problem(formula, 2).instance, arb(2, 1.5), 53)[0]
    assert all(contains_value(ball, reference(mp.mpf(sample))) for sample in np.linspace(0.5, 3.5, 7))


@pytest.mark.parametrize(
    ("formula", "x0"),
    [
        *[("gamma(x)", -2), ("digamma(x)", 0), ("loggamma(x)", -0.5), ("y0(x)", 0), ("k0(x)", -1), ("jv(0.5, x)", -1)],
        *[("arcsin(x)", 1), ("arccosh(x)", -2), ("arctanh(x)", 1), ("logit(x)", 2), ("erfinv(x)", 1)],
        *[("gammainc(2, x)", -1), ("exp1(x)", -1), ("expi(x)", 0), ("sici(x)[1]", 0)],
    ],
)
def test_point_outside_domain_is_domain_failure(formula, x0):
    assert certlm.solve(create_problem(formula, x0)).status == "domain-failure"


@pytest.mark.parametrize("name", "j1 y0 y1 i0 k0 k1 i1e k0e k1e erfcinv ndtri log_ndtr log_expit exp10 psi".split())
def test_enclosure_matches_scipy(name):
    ball = enclose_derivatives(create_problem(getattr(special, name), 0.75).instance, arb(0.75, 1e-17), 64)[0]
    assert float(ball) == pytest.approx(getattr(special, name)(0.75), rel=1e-13) and ball.rad() < 1e-14


def test_order_may_be_an_array_but_not_unknown():
    orders = np.array([2, 0, 2, 1])
    instance = create_problem(lambda x: special.jv(orders, x * np.arange(4.0)), 1.5, 4).instance
    values = EvaluationContext(Arithmetic.FLOAT).bind_variables({instance.x: np.array([0.5])})[instance.forward]
    assert values == pytest.approx(special.jv(orders, 0.5 * np.arange(4)))
    with pytest.raises(certlm.InputError, match="cannot depend on x"):
        create_problem("jv(x, 1)", 1)

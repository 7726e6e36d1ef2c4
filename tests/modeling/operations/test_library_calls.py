"""Library calls whose own code converts to floats give the library's values, or an error with the user's line."""

import numpy as np
import pytest
from scipy import interpolate, special, stats

import certlm

GRID = np.linspace(-1, 3, 9)


def assert_same_values(forward, x0=(1.5, 0.7)):
    run = certlm.solve(certlm.Problem(forward, x0=x0, y_delta=forward(np.array(x0)), delta=1e-12))
    assert (run.status, run.index) == ("discrepancy", 0)


@pytest.mark.parametrize("method_name", ["pdf", "logpdf", "cdf", "sf"])
@pytest.mark.parametrize("name", ["norm", "cauchy", "logistic", "expon", "gamma", "lognorm", "weibull_min"])
def test_distribution_matches_scipy(name, method_name):
    points = GRID[GRID > 0] if method_name == "logpdf" else GRID

    def forward(x):
        distribution = getattr(stats, name)
        shape = 2 if name == "gamma" and method_name in ("cdf", "sf") else x[0]  # gammainc has a constant shape
        shapes = [shape] * distribution.numargs
        frozen_values = getattr(distribution(*shapes, scale=x[1]), method_name)(points)
        return frozen_values + getattr(distribution, method_name)(points, *shapes, -x[0] / 2, x[1])

    assert_same_values(forward)


def test_infinite_density_at_zero_is_outside_the_domain():
    problem = certlm.Problem(lambda x: stats.gamma.pdf([0, 1], x[0]), x0=[0.5], y_delta=[0, 1], delta=0.1)
    assert certlm.solve(problem).status == "domain-failure"


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: np.piecewise(GRID, [GRID < 1], [lambda t: x[0] * t, lambda t: x[1] * t]),
        lambda x: np.piecewise(GRID, [x[1] > GRID, x[1] <= GRID], [lambda t: x[0] * t, lambda t: x[1] + t]),
        lambda x: x[0] * np.piecewise(GRID, np.array([GRID < 0, GRID > 2]), [np.sin, 2]),
        lambda x: x[0] * np.piecewise(np.arange(4), [True, False, True, False], [2.5, lambda t: t / 2]),
        lambda x: special.hankel1(0, x[0] * (GRID + 2)) + special.hankel2([[1], [0.5]], x[1] * (GRID + 2)),
        lambda x: special.spherical_yn(np.arange(3), x[0]) + special.spherical_kn(np.arange(3), x[1]),
        lambda x: np.unwrap(np.angle(np.exp(1j * np.outer(3 * x, GRID + 0.1)))),
        lambda x: np.unwrap(np.outer(GRID**2, 200 * x), axis=0, period=360),
        lambda x: interpolate.BSpline([0, 0, 0, 1, 2, 2, 2], [x[0], 1, x[1], x[0]], 2)(GRID),
    ],
)
def test_array_function_matches_library(forward):
    assert_same_values(forward)


def test_conversion_inside_scipy_is_reported_at_user_call():
    with pytest.raises(certlm.InputError, match=r"test_library_calls.py, line \d+, .*SciPy converts an argument"):
        certlm.Problem(lambda x: interpolate.UnivariateSpline([0, 1, 2], x, k=2)(1), x0=[1, 2, 3], y_delta=0, delta=1)


def test_error_caught_by_function_is_reported_at_user_call():
    def forward(x):
        values = GRID.copy()
        try:
            values[0] = int(x[0])
        except ValueError, certlm.InputError:
            values[0] = 0
        return values * x[0]

    with pytest.raises(certlm.InputError, match=r"test_library_calls.py, line \d+, `int\(x\[0\]\)`"):
        certlm.Problem(forward, x0=[1], y_delta=GRID, delta=1)

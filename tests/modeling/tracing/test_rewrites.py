"""Each untraceable call is rejected with its location, and the code in the error message is a working rewrite."""

import ctypes
import linecache
import random
import re
import runpy
import sys
from textwrap import indent
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from scipy import fft, integrate, interpolate, ndimage, optimize, sparse, special, stats
from scipy.spatial.transform import Rotation

import certlm
from certlm.modeling.tracing import rewrites
from tests.modeling.evaluation import assert_matches_numpy

X0, GRID = np.array([0.3, 0.5, 0.7]), np.linspace(0, 1, 3)
BASE = np.array([[1, 0.5, 0], [0.5, 4, 0.25], [0, 0.25, 9]])
POINTS = np.array([0.25, 0.5, 0.75])
GENERATOR = np.random.default_rng(0)
C_COSINE = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(np.cos)


class Case(NamedTuple):
    original: object
    call: str
    setup: str  # defines the variables of the rewrite
    result: str = "u"
    tolerance: float = 1e-9  # on the difference between the rewritten and the original model at X0


def solve_boundary_problem(x):
    def compute_slopes(t, y):
        return np.vstack([y[1], x[0] * y[0] - 1])

    return integrate.solve_bvp(compute_slopes, lambda a, b: [a[0], b[0]], GRID, np.zeros((2, 3))).sol(0.5)[0]


MATRIX_SETUP = "A = BASE + np.diag(x)"
EIGENVALUE_SETUP = f"{MATRIX_SETUP}; shift = 1; v = np.ones(3)"
ODE_SETUP = "n = 50; dt = 1 / n; t = dt * np.arange(n); u = np.ones((n + 1, 3)); f = lambda t, u: -x * u"
ROOT_SETUP = "u = 0.5; g = lambda u: u**3 + u - x[0]; dg = lambda u: 3 * u**2 + 1"
CASES = {
    "eigvalsh": Case(lambda x: np.linalg.eigvalsh(BASE + np.diag(x))[0], "np.linalg.eigvalsh(", EIGENVALUE_SETUP),
    "svd": Case(
        lambda x: np.linalg.svd(BASE * x)[1][-1],
        "np.linalg.svd(",
        "A = (BASE * x).T @ (BASE * x); shift = 0; v = np.ones(3)",
        "np.sqrt(u)",
    ),
    "qr": Case(lambda x: np.linalg.qr(BASE + np.diag(x))[0] ** 2, "np.linalg.qr(", MATRIX_SETUP, "Q**2"),
    "large slogdet": Case(
        lambda x: np.linalg.slogdet(np.eye(17) + x[0])[1], "np.linalg.slogdet(", "A = np.eye(17) + x[0]"
    ),
    "cg": Case(
        lambda x: sparse.linalg.cg(sparse.csr_array(BASE), x)[0],
        "sparse.linalg.cg(",
        "A = scipy.sparse.csr_array(BASE); b = x",
    ),
    "dct": Case(lambda x: fft.dct(x), "fft.dct(", "n = 3"),
    "Pchip": Case(
        lambda x: interpolate.PchipInterpolator(GRID, x**2)(POINTS),
        "interpolate.PchipInterpolator(",
        "t, y, points = GRID, x**2, POINTS",
        tolerance=1e-2,
    ),
    "Rotation": Case(lambda x: Rotation.from_rotvec(x).apply(BASE), "Rotation.from_rotvec(", "v, points = x, BASE"),
    "constant Rotation": Case(
        lambda x: Rotation.from_rotvec(POINTS).apply(x), "Rotation.from_rotvec(", "v, points = POINTS, x"
    ),
    "solve_ivp": Case(
        lambda x: integrate.solve_ivp(lambda t, u: -x * u, (0, 1), np.ones(3)).y[:, -1],
        "integrate.solve_ivp(",
        ODE_SETUP,
        "u[-1]",
        1e-3,
    ),
    "odeint": Case(
        lambda x: integrate.odeint(lambda u, t: -x * u, np.ones(3), [0, 1])[1],
        "integrate.odeint(",
        ODE_SETUP,
        "u[-1]",
        1e-4,
    ),
    "solve_bvp": Case(
        solve_boundary_problem,
        "integrate.solve_bvp(",
        "n = 19; h = 1 / 20; q = np.full(n, x[0]); f = np.ones(n)",
        "u[9]",
        1e-4,
    ),
    "quad": Case(
        lambda x: integrate.quad(lambda t: np.exp(x[0] * t), 0, x[1])[0],
        "integrate.quad(",
        "a, b, f = 0, x[1], lambda t: np.exp(x[0] * t)",
    ),
    "brentq": Case(lambda x: optimize.brentq(lambda u: u**3 + u - x[0], 0, 9), "optimize.brentq(", ROOT_SETUP),
    "fsolve": Case(lambda x: optimize.fsolve(lambda u: u**3 + u - x[0], 0.5), "optimize.fsolve(", ROOT_SETUP),
    "roots": Case(lambda x: np.roots([1, 0, 1, -x[0]]).real.max(), "np.roots(", ROOT_SETUP),
    "minimize": Case(
        lambda x: optimize.minimize(lambda u: np.sum(np.exp(u) - x * u), np.zeros(3)).x,
        "optimize.minimize(",
        "u = np.zeros(3); gradient = lambda u: np.exp(u) - x; hessian = lambda u: np.diag(np.exp(u))",
        tolerance=1e-4,
    ),
    "curve_fit": Case(
        lambda x: optimize.curve_fit(lambda t, u: np.exp(u * t) / 3, GRID, x)[0],
        "optimize.curve_fit(",
        "u = np.ones(1); residual = lambda u: np.exp(u * GRID) / 3 - x; "
        "jacobian = lambda u: (GRID * np.exp(u * GRID) / 3)[:, None]",
        tolerance=1e-5,
    ),
    "random parameters": Case(
        lambda x: np.random.default_rng(0).normal(x, 2), "np.random.default_rng(0).normal(", "n, mean, sigma = 3, x, 2"
    ),
}


def get_rejection_reason(forward, call):
    """Asserts that the message gives this file, the line and the call, and returns the rest."""
    with pytest.raises(certlm.InputError) as error:
        certlm.Problem(forward, x0=X0, y_delta=np.asarray(forward(X0)), delta=1)
    filename, line_number, source, reason = re.match(
        r"forward: (.*?), line (\d+), `(.*?)`: (.*)", str(error.value)
    ).groups()
    assert filename == __file__ and call in linecache.getline(filename, int(line_number)) and source.startswith(call)
    return reason


def build_rewritten_model(directory, reason, setup, result="u", **variables):
    body = "\n".join([setup, *re.findall(r"`(.*?)`", reason), f"return {result}"])
    (path := directory / "model.py").write_text(f"import numpy as np, scipy\ndef forward(x):\n{indent(body, '    ')}")
    return runpy.run_path(str(path), {"BASE": BASE, "GRID": GRID, "POINTS": POINTS} | variables)["forward"]


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_rewrite_traces_and_matches_original(case, tmp_path):
    rewritten = build_rewritten_model(tmp_path, get_rejection_reason(case.original, case.call), case.setup, case.result)
    assert_matches_numpy(rewritten, X0)
    np.testing.assert_allclose(rewritten(X0), case.original(X0), rtol=0, atol=case.tolerance)


def test_every_rewrite_has_a_case():
    reasons = [get_rejection_reason(case.original, case.call) for case in CASES.values()]
    assert all(any(rewrite in reason for reason in reasons) for rewrite in rewrites._REWRITES.values())


NUMBA_STUB = """
import numpy as np

class Dispatcher:
    def __init__(self, function):
        self.py_func = function

    def __call__(self, x):
        if type(x) is not np.ndarray:
            raise TypeError("cannot determine the type of x")
        return self.py_func(x)
"""


def test_numba_rewrite_traces(tmp_path, monkeypatch):
    """numba is not a dependency. Like its dispatcher, the stub raises in a frame of that package."""
    (path := tmp_path / "numba" / "dispatcher.py").parent.mkdir()
    path.write_text(NUMBA_STUB)
    monkeypatch.setitem(sys.modules, "numba", SimpleNamespace(__path__=[str(path.parent)]))
    exec(compile(NUMBA_STUB, path, "exec"), namespace := {"__name__": "numba.dispatcher"})
    compiled = namespace["Dispatcher"](lambda x: np.exp(x) * x[0])
    reason = get_rejection_reason(lambda x: compiled(x), "compiled(x)")
    assert_matches_numpy(compiled, X0, build_rewritten_model(tmp_path, reason, "", f=compiled))


@pytest.mark.parametrize(
    ("forward", "call"),
    [
        (lambda x: x + GENERATOR.normal(size=3), "GENERATOR.normal("),
        (lambda x: x + np.random.rand(3), "np.random.rand("),
        (lambda x: x * random.random(), "random.random("),
        (lambda x: x * random.gauss(), "random.gauss("),
        (lambda x: x + stats.norm.rvs(size=3), "stats.norm.rvs("),
    ],
)
def test_random_call_is_located(forward, call):
    assert get_rejection_reason(forward, call) == rewrites.RANDOM_REWRITE
    assert "certlm" not in map(sys.monitoring.get_tool, range(6))


def test_seeded_generator_is_not_reported_as_the_cause():
    def forward(x):
        return x * np.random.default_rng(0).normal() + (type(x) is np.ndarray)

    with pytest.raises(certlm.InputError, match="differs from the function on floats"):
        certlm.Problem(forward, x0=X0, y_delta=X0, delta=1)


@pytest.mark.parametrize(
    ("forward", "call", "subject"),
    [
        (lambda x: special.zeta(x + 1), "special.zeta(", "scipy.special.zeta "),
        (lambda x: special.hyp2f1(1, 2, 3, x), "special.hyp2f1(", "scipy.special.hyp2f1 "),
        (lambda x: ndimage.median_filter(x, 2), "ndimage.median_filter(", "scipy.ndimage.median_filter "),
        (
            lambda x: integrate.fixed_quad(lambda t: special.ellipk(x[0] * t), 0, 1)[0],
            "special.ellipk(",
            "scipy.special.ellipk ",
        ),
        (lambda x: x * C_COSINE(x[0]), "C_COSINE(", "compiled code "),
    ],
)
def test_message_names_public_call_without_rewrite(forward, call, subject):
    reason = get_rejection_reason(forward, call)
    assert reason.startswith(subject) and "no general rewrite exists" in reason and "Similar" not in reason


@pytest.mark.parametrize(("formula", "has_hint"), [("sqrtt(x)", True), ("expn(2, x)", False), ("pinv(x)", False)])
def test_similar_names_are_given_only_for_a_misspelling(formula, has_hint):
    with pytest.raises(certlm.InputError, match="not a supported operation") as error:
        certlm.Problem(formula, x0=X0, y_delta=X0, delta=1)
    assert ("Similar names" in str(error.value)) == has_hint

"""lstsq, pinv, slogdet and quantiles against NumPy and SciPy."""

import numpy as np
import pytest
from flint import arb
from scipy import linalg, special

import certlm
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import create_object_array
from certlm.core.graph.domains import BoundaryError
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic
from certlm.errors import UndecidedError
from tests.modeling.evaluation import assert_matches_numpy

X0, TIMES = [0.5, 2.0], np.linspace(0.25, 2, 5)
DATA = np.cos(TIMES)
COLUMNS = np.stack([DATA, TIMES], 1)
RANK_ONE = np.outer(TIMES, [1, 2])
SAMPLES = np.random.default_rng(0).uniform(1, 2, (2, 3, 2))


def build_basis(x):
    return np.exp(-np.outer(TIMES, x))


def flatten_results(results):
    return np.concatenate([np.ravel(result) for result in results])


@pytest.mark.parametrize("lstsq", [np.linalg.lstsq, linalg.lstsq], ids=["numpy", "scipy"])
@pytest.mark.parametrize(
    "build_arguments",
    [
        lambda x: (build_basis(x), DATA),
        lambda x: (build_basis(x), COLUMNS * x, 1e-3),
        lambda x: (build_basis(x).T, x, 0),
        lambda x: (build_basis(x)[:2], x),
        lambda x: (build_basis(x * (1 + 1j)), DATA),
        lambda x: (COLUMNS, build_basis(x)),
        lambda x: (COLUMNS * [1j, 1], build_basis(x)[:, 0]),
    ],
)
def test_lstsq_matches_library(lstsq, build_arguments):
    def forward(x):
        solution, residuals, rank, _ = lstsq(*build_arguments(x))
        return flatten_results([solution, np.sum(residuals), rank, np.ndim(residuals), np.size(residuals)])

    assert_matches_numpy(forward, X0)


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: np.linalg.lstsq(RANK_ONE, build_basis(x))[0],
        lambda x: linalg.lstsq(COLUMNS, build_basis(x), cond=0.9)[0],
        lambda x: np.linalg.lstsq(COLUMNS, build_basis(x))[3] * x,
        lambda x: np.linalg.pinv(build_basis(x)),
        lambda x: np.linalg.pinv(build_basis(x * (1 + 1j)).T, rtol=None),
        lambda x: linalg.pinv(build_basis(x), atol=1e-3, return_rank=True)[0],
        lambda x: np.polyfit(TIMES, build_basis(x)[:, 0], 2),
        lambda x: np.stack(np.linalg.slogdet(build_basis(x)[:2])),
        lambda x: np.stack(np.linalg.slogdet(build_basis(x * (1 + 1j))[:2])),
        lambda x: np.linalg.slogdet(SAMPLES[:, :2] + np.diag(x)).logabsdet,
        lambda x: np.percentile(SAMPLES * x, 30),
        lambda x: np.percentile(SAMPLES * x, [0, 45, 100], axis=1),
        lambda x: np.quantile(SAMPLES * x, [0.2, 0.7], (2, 0), keepdims=True) * SAMPLES,
        lambda x: np.quantile(SAMPLES * x, 0.4, axis=-2, method="nearest"),
        lambda x: np.quantile(SAMPLES * x, [0.01, 0.4], method="median_unbiased"),
    ],
)
def test_graph_matches_library(forward):
    assert_matches_numpy(forward, X0)


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda x: np.linalg.lstsq(RANK_ONE * x, DATA)[0], "full rank"),
        (lambda x: np.linalg.pinv(COLUMNS * (x - X0)), "full rank"),
        (lambda x: np.linalg.pinv(np.diag(x * [1e-16, 1])), "full rank"),
        (lambda x: np.linalg.lstsq(np.diag(x), x, rcond=0.26)[0], "full rank"),
        (lambda x: linalg.pinv(np.diag(x), atol=0.51), "full rank"),
        (lambda x: np.linalg.lstsq(build_basis(x), DATA)[3][0], "singular values"),
        (lambda x: np.percentile(TIMES, x), "constant q"),
    ],
)
def test_unsupported_use_is_rejected(forward, message):
    with pytest.raises(certlm.InputError, match=message):
        certlm.Problem(forward, x0=X0, y_delta=forward(np.array(X0)), delta=1)


@pytest.mark.parametrize("singular_value", [0, 2.0**-60])
def test_rank_loss_is_undecided(singular_value):
    def forward(x):
        return np.linalg.pinv(np.diag([x[0], 1.0])).sum(axis=0)

    instance = certlm.Problem(forward, x0=[1], y_delta=[2, 1], delta=0.01).instance
    with use_precision(256), pytest.raises((UndecidedError, BoundaryError)):
        point = create_object_array([arb(singular_value)])
        EvaluationContext(Arithmetic.BALL).bind_variables({instance.x: point})[instance.forward]


def test_rank_loss_at_x_true_names_the_cause():
    with pytest.raises(certlm.InputError, match=r"forward: at x_true, .*pinv.*full rank"):
        certlm.Problem(lambda x: np.linalg.pinv(build_basis(x)) @ DATA, x0=X0, x_true=[1, 1], noise=[0, 0], delta=1)


def test_run_that_crosses_the_cutoff_is_unverified():
    def forward(x):
        return x + 0 * np.linalg.lstsq(np.diag([x[0], 1.0]), np.ones(2), rcond=0.1)[0][0]

    run = certlm.solve(certlm.Problem(forward, x0=[1], y_delta=[0], delta=1e-3))
    assert run.status == "solve-unverified" and "full rank" in run.reason


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: build_basis(x) @ np.linalg.lstsq(build_basis(x), DATA)[0],
        lambda x: special.exp1(x[0] / TIMES) / x[1],
        lambda x: np.concatenate([*special.fresnel(x[0] * TIMES), *special.sici(x[1] * TIMES)]),
    ],
    ids=["variable projection", "Theis", "fresnel and sici"],
)
def test_run_is_certified_audited_and_cross_checked(forward, tmp_path):
    run = certlm.solve(certlm.Problem(forward, x0=X0, y_delta=forward(np.array([0.55, 2.2])), delta=1e-3))
    assert run.status == "discrepancy" and run.index > 1
    certlm.write_certificate(run, tmp_path / "run.cert")
    assert certlm.audit(tmp_path / "run.cert").verdict == "proved"
    assert certlm.cross_check(run.steps[1]).agrees

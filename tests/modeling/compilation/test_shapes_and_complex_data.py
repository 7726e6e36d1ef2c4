"""Results have the shape of x0, and complex data are a real Hilbert space."""

import numpy as np
import pytest
from scipy import sparse

import certlm

IMAGE = np.arange(6.0).reshape(2, 3) / 8
OMEGA = np.array([0.5, 1.0, 2.0])
WEIGHTS = np.array([1.0, 2.0, 0.5])
HERMITIAN = np.array([[2, 0.5j, 0], [-0.5j, 2, 0.25], [0, 0.25, 1]])


def test_results_and_audit_keep_the_shape(tmp_path):
    result = certlm.verify(certlm.Problem(np.tanh, x0=0 * IMAGE, y_delta=np.tanh(IMAGE), delta="1e-3"))
    certlm.write_certificate(result, tmp_path / "run.cert")
    for run in (result.run, certlm.audit(tmp_path / "run.cert").run):
        assert run.x.shape == run.steps[0].h.shape == (2, 3) and len(run.x) == 2 and "enclosure of x" in str(run)
        assert np.allclose(np.asarray(run.x), IMAGE, atol=0.01)
        assert run.x[1, 2].lower == run.x[1][2].lower == run.x.ravel()[5].lower == [*run.x[:, 2]][1].lower


def compute_impedance(x):
    return x[0] + 1 / (1 + 1j * OMEGA * x[1])


DATA = compute_impedance([2, 0.5]) + 1e-4j


@pytest.mark.parametrize(
    ("forward", "options", "gram"),
    [
        (compute_impedance, {}, np.eye(3)),
        ("x[0] + 1 / (1 + s * x[1])", {"constants": {"s": ["0.5j", 1j, "2 * 1j"]}}, np.eye(3)),
        (compute_impedance, {"y_weights": WEIGHTS}, np.diag(WEIGHTS)),
        (compute_impedance, {"y_gram": sparse.diags_array(WEIGHTS)}, np.diag(WEIGHTS)),
        (compute_impedance, {"y_gram": HERMITIAN}, HERMITIAN),
    ],
)
def test_residual_is_the_norm_of_complex_data(forward, options, gram, tmp_path):
    result = certlm.verify(certlm.Problem(forward, x0=[1.8, 0.6], y_delta=DATA, delta="1e-3", **options))
    residual = DATA - compute_impedance(np.asarray(result.run.x))
    assert result.run.status == "discrepancy"
    assert float(result.run.residual) == pytest.approx(np.sqrt(np.vdot(residual, gram @ residual).real))
    certlm.write_certificate(result, tmp_path / "run.cert")
    assert certlm.audit(tmp_path / "run.cert").run.index == result.run.index


@pytest.mark.parametrize(("forward", "y_delta"), [("x * 1j", [4]), ("x", ["4j"]), (lambda x: x, [4j])])
def test_real_side_has_imaginary_part_zero(forward, y_delta):
    assert 5 in certlm.solve(certlm.Problem(forward, x0=[3], y_delta=y_delta, delta=9)).residual


def test_sweep_draws_complex_noise():
    problem = certlm.Problem(
        compute_impedance, x0=[1.8, 0.6], x_true=[2, 0.5], y_delta=DATA, delta="1e-3", y_weights=WEIGHTS
    )
    (point,) = certlm.sweep(problem, delta=["1e-2"], seed=[1], workers=1).points
    assert point.status == "discrepancy"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"y_delta": np.zeros(6)}, "forward gives 3 values, but y_delta has 6"),
        ({"y_weights": np.ones(6)}, "6 weights for 3 complex values"),
        ({"y_gram": HERMITIAN + 0.1j}, "symmetric"),
        ({"x0": [1j, 1]}, "x0: a complex value is not a real number"),
    ],
)
def test_invalid_complex_input_names_the_cause(changes, cause):
    with pytest.raises(certlm.InputError, match=cause):
        certlm.Problem(compute_impedance, **{"x0": [1, 1], "y_delta": DATA, "delta": 1} | changes)

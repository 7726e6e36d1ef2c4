import pytest

import certlm


@pytest.fixture(params=["dense", "matrix-free"])
def jacobian_mode(request, monkeypatch):
    """Run the test with a dense Jacobian and with the matrix-free code path of large problems."""
    if request.param == "matrix-free":
        monkeypatch.setattr("certlm.core.problem.compiled.DENSE_JACOBIAN_LIMIT", 0)
    instance = certlm.Problem("x", x0=0, y_delta=1, delta=1).instance
    assert instance.uses_dense_jacobian == (request.param == "dense")

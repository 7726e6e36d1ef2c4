"""The hand-written derivatives of the large models give the run that certlm proves."""

import numpy as np
import pytest

import certlm
from benchmarks.binary64 import run_krylov
from benchmarks.large_models import Groundwater, LongSeries, Tomography


@pytest.mark.parametrize("model", [Groundwater(4), Tomography(4, 6), LongSeries(30)], ids=repr)
def test_baseline_matches_certified_run(model):
    x, index, status = run_krylov(model)
    run = certlm.solve(certlm.Problem(**model.build_arguments()))
    assert (run.index, run.status) == (index, status)
    assert index > 5
    assert np.allclose(np.asarray(run.x), x, atol=1e-7)

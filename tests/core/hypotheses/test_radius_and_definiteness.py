"""The default radius under cancellation in e0, and the domain condition of a Cholesky solve."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg

import certlm
from certlm.core.graph.definiteness import RequirePositiveDefinite
from certlm.core.graph.elementwise import Add, Negate
from certlm.core.hypotheses import Witnesses, check_hypotheses
from certlm.search.witness_search import find_witnesses


@pytest.mark.parametrize("offset", ["1e60", "1e40/3", "1e45*pi"])
@pytest.mark.parametrize("c", [None, "1e-3"])
def test_default_radius_exceeds_e0_despite_cancellation(offset, c, tmp_path):
    result = certlm.verify(certlm.Problem("x", x0=offset, x_true=f"{offset} + 1", noise=0, delta="1/50", c=c))
    assert 1 < result.hypotheses.radius < 2
    assert result.hypotheses.findings["start"].verdict == "proved"
    assert result.verdict == "proved" or ("pi" in offset and result.verdict == "undecided")  # B has a wide enclosure
    certlm.write_certificate(result, tmp_path / "run.cert")
    assert certlm.audit(tmp_path / "run.cert").verdict == "proved"


@pytest.mark.parametrize(("x_true", "expected"), [("2", {"refuted", "undecided"}), ("1.1", {"proved"})])
def test_cholesky_condition_restricts_the_domain_of_an_affine_map(x_true, expected):
    """A certificate may hold this graph: F(x) = x on the domain x > 0."""
    instance = certlm.Problem("x", x0=1, x_true=x_true, noise=0, delta="1e-3").instance
    condition = RequirePositiveDefinite(1, ((instance.x, np.array([0]), np.array([0])),))
    instance = replace(instance, forward=Add(instance.x, condition))
    hypotheses = check_hypotheses(instance, find_witnesses(instance))
    assert hypotheses.findings["domain"].verdict in expected


@pytest.mark.parametrize("slope", [0, 1])
@pytest.mark.parametrize("sign", [1, -1])
def test_affine_solve_rule_requires_a_positive_definite_matrix_at_x0(slope, sign):
    size = 14  # too many unknowns for box subdivision
    coupling = np.eye(size, k=1) + np.eye(size, k=-1)

    def forward(x):
        right = 1 + x if slope else np.ones(size)
        return scipy.linalg.cho_solve(scipy.linalg.cho_factor(np.diag(x) - coupling), right)

    problem = certlm.Problem(forward, x0=np.full(size, 4.0), y_delta=np.ones(size), delta="1e-3", radius="0.2")
    instance = problem.instance
    x0 = instance.x0 if sign == 1 else Negate(instance.x0)
    hypotheses = check_hypotheses(replace(instance, x0=x0), Witnesses())
    assert hypotheses.findings["domain"].verdict == ("proved" if sign == 1 else "refuted")
    assert (hypotheses.c is not None) == (sign == 1)

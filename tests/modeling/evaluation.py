"""Compares a traced graph with NumPy at a point that neither the tracer nor the trace check has seen."""

import numpy as np

import certlm
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic


def to_real_vector(values):
    values = np.ravel(values)
    return values.astype(complex).view(float) if np.iscomplexobj(values) else values.astype(float)


def assert_matches_numpy(function, x0, forward=None, **options):
    """`forward` is a formula that spells `function`."""
    x0 = np.asarray(x0, float)
    problem = certlm.Problem(forward or function, x0=x0, y_delta=np.asarray(function(x0.copy())), delta=1, **options)
    point = x0 * (1 - np.linspace(0.01, 0.02, x0.size).reshape(x0.shape))
    context = EvaluationContext(Arithmetic.FLOAT).bind_variables({problem.instance.x: point.ravel()})
    expected = to_real_vector(function(point.copy()))
    np.testing.assert_allclose(context[problem.instance.forward], expected, rtol=1e-9, atol=1e-11)
    return problem

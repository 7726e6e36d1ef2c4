"""Factored partial derivatives, against their graphs in exact rationals."""

import numpy as np
import pytest
from flint import fmpq

import certlm
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.factoring import VectorFactorizer
from certlm.core.graph.node import Arithmetic

FORMULAS = [
    "(x[0] + x[1] * t) / (1 + x[2] * t**2)",
    "-x[0] * (t - x[1])**3 / x[2]**2",
    "x[0] * t * (1 - 1 / (1 + x[1] * t)) - x[2]",
    "cumsum(x[0] * t / (x[1] + t)) * x[2] + sum(x[1] * t) * t",
    "(x[0] * t + 1) * (x[0] + t**2) * (x[0] * t - x[1]) * (x[0] - t) * (x[0] * x[2] * t + 3)",
    "(x[0] + t)**20 * x[1]",
    "x[0] + x[1] * x[2] + 0 * t",
]


def compile_formula(formula):
    return certlm.Problem(formula, x0=[1, 2, 3], y_delta=[1] * 4, delta=1, constants={"t": [1, 2, 5, 7]}).instance


@pytest.mark.parametrize("formula", FORMULAS)
def test_factorization_equals_partial_derivatives(formula):
    instance = compile_formula(formula)
    x = np.array([fmpq(2, 3), fmpq(5, 7), fmpq(-11, 13)])
    context = EvaluationContext(Arithmetic.EXACT).bind_variables({instance.x: x})
    factorizer, previous_basis = VectorFactorizer(instance.forward), []
    for vectors in (instance.columns, list(instance.second_partials.values())):
        basis, coefficients = factorizer.factor_vectors(vectors)
        actual = [np.full(4, fmpq(0)) for _ in vectors]
        for (row, column), coefficient in coefficients.items():
            actual[row] += context[basis[column]] * context.evaluate_scalar(coefficient)
        assert [row.tolist() for row in actual] == [context[vector].tolist() for vector in vectors]
        assert basis[: len(previous_basis)] == previous_basis
        assert len(basis) <= len(previous_basis) + len(vectors) + 1
        previous_basis = basis


def test_scalar_multiples_share_one_basis_vector():
    instance = compile_formula("x[0] * x[2] * exp(-x[1] * t)")
    factorizer = VectorFactorizer(instance.forward)
    assert len(factorizer.factor_vectors(instance.columns).basis) == 2
    assert len(factorizer.factor_vectors(list(instance.second_partials.values())).basis) == 3

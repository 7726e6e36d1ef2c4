"""Compare the value, JVP and VJP of each primitive with the reference, in ball and rational arithmetic."""

import random
from fractions import Fraction

import numpy as np
import pytest
from flint import arb, fmpq

import certlm
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import create_object_array, to_balls
from certlm.core.graph.constants import create_scalar
from certlm.core.graph.domains import BoundaryError
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.node import Arithmetic
from certlm.core.problem.compiled import create_state_variable
from certlm.errors import NotRationalError, OutsideDomainError, UndecidedError
from tests import reference
from tests.soundness.containment import contains_value, get_midpoints, is_narrow, mp

CONSTANTS = {"A": [[1, "1/3", -2], [4, 0, "0.7"]], "S": [[3, 1, "0.5"], [-1, 4, 0], [1, "0.1", 5]], "b": [1, -2, "0.3"]}
RATIONAL = [
    *("x + b", "x[0] + x", "x * x[::-1]", "x[1] * x", "-x", "1 / x", "x**3", "x**-2", "x[[2, 2, 0]]", "sum(x * x)"),
    *("cumsum(x * x)", "concatenate([x[1:], b, x * x])", "A @ x", "x[:2] @ A", "(A * x) @ x", "x[1:] @ (A * x)"),
    *("convolve(b[:2], x)", "convolve(x, x[:2])", "convolve(x, [1, 0, 0])", "solve(S, x)", "solve(S + diag(x), b)"),
    *("solve(S * x, x * x)", "solve(laplacian(4) + diag(x * x), x)", "solve(diag(x) + S * x, b)"),
]
ELEMENTARY_FUNCTIONS = ["exp", "log", "sqrt", "sin", "cos", "sinh", "cosh", "tanh", "atan"]
IRRATIONAL = [*(f"{name}(x)" for name in ELEMENTARY_FUNCTIONS), "pi * x", "tan(x)", "x**x", "x**1.5"]
parametrize_formulas = pytest.mark.parametrize("formula", RATIONAL + IRRATIONAL)


def create_instance_and_reference(formula):
    arguments = {"forward": formula, "constants": CONSTANTS, "x0": [1, 1, 1], "y_delta": [0], "delta": 1}
    arguments["y_delta"] = [0] * len(reference.evaluate(arguments, [1, 1, 1])[0])
    return certlm.Problem(**arguments).instance, reference.Model(arguments, 1280)


def generate_vector(rng, size):
    return create_object_array(fmpq(rng.randint(3, 12), 11) for _ in range(size))


def evaluate_derivatives(instance, arithmetic, x, v, w):
    context = EvaluationContext(arithmetic).bind_variables({instance.x: x})
    along_v = [
        context.evaluate_direction(node, instance.v, v) for node in (instance.derivative, instance.second_derivative)
    ]
    return [instance.evaluate_forward(context), *along_v, context.evaluate_direction(instance.transpose, instance.w, w)]


def evaluate_reference(model, x, v, w):
    x, v, w, shift = get_midpoints(x), get_midpoints(v), get_midpoints(w), mp.ldexp(1, -600)
    (image, jacobian), (_, nearby) = model.evaluate(x), model.evaluate(x + v * shift)
    return [image, jacobian @ v, (nearby - jacobian) @ v / shift, w @ jacobian]


@parametrize_formulas
def test_point_evaluation_encloses_reference(formula):
    (instance, model), rng = create_instance_and_reference(formula), random.Random(formula)
    vectors = generate_vector(rng, 3), generate_vector(rng, 3), generate_vector(rng, instance.y_space.size)
    values = evaluate_reference(model, *vectors)
    for bits in (2, 3, 5, 8, 13, 30, 200):
        with use_precision(bits):
            try:
                actual = evaluate_derivatives(instance, Arithmetic.BALL, *map(to_balls, vectors))
            except UndecidedError:
                assert bits < 8
                continue
        for enclosure, value in zip(actual, values, strict=True):
            if bits >= 8 or all(map(arb.is_finite, enclosure)):
                assert contains_value(enclosure, value, scale=1) and (bits < 200 or is_narrow(enclosure, 180))
    if formula in RATIONAL:
        actual = evaluate_derivatives(instance, Arithmetic.EXACT, *vectors)
        assert all(isinstance(entry, fmpq) for part in actual for entry in part)
        assert contains_value(np.concatenate(actual), np.concatenate(values))
    else:
        with pytest.raises(NotRationalError):
            evaluate_derivatives(instance, Arithmetic.EXACT, *vectors)


@parametrize_formulas
def test_interval_evaluation_encloses_reference(formula):
    (instance, model), rng, width = create_instance_and_reference(formula), random.Random(formula), fmpq(1, 32)
    vectors = generate_vector(rng, 3), generate_vector(rng, 3), generate_vector(rng, instance.y_space.size)
    with use_precision(64):
        actual = evaluate_derivatives(
            instance, Arithmetic.BALL, *(to_balls(vector) + arb(0, width) for vector in vectors)
        )
    for _ in range(3):
        points = [
            vector + create_object_array(width * rng.choice([-1, -1, 0, 1, 1]) for _ in vector) for vector in vectors
        ]
        assert contains_value(np.concatenate(actual), np.concatenate(evaluate_reference(model, *points)))


def apply_function(name, *entries):
    x, arithmetic = create_state_variable(len(entries)), Arithmetic(type(entries[0]))
    with use_precision(64):
        return EvaluationContext(arithmetic).bind_variables({x: create_object_array(entries)})[
            ElementwiseFunction(name, x)
        ]


@pytest.mark.parametrize("name", ["log", "sqrt", "reciprocal"])
def test_function_domains_are_checked(name):
    assert apply_function(name, arb(1e-300))[0].is_finite() and apply_function(name, fmpq(1))[0] == (name != "log")
    for entry in (arb(1, 2), arb(0, 1e-300), arb(-1, 2), arb("nan"), arb(0, "inf")):
        with pytest.raises(UndecidedError):
            apply_function(name, arb(1), entry)
    for entries in [(arb(1, 2), arb(0)), (fmpq(1), fmpq(0))]:
        with pytest.raises(OutsideDomainError if name == "reciprocal" else BoundaryError):
            apply_function(name, *entries)
    for entries in [(arb(-2, 1),), (fmpq(-1),)] * (name != "reciprocal"):
        with pytest.raises(OutsideDomainError):
            apply_function(name, *entries)


def test_sqrt_of_zero_is_defined_for_constants():
    with use_precision(64):
        for arithmetic in (Arithmetic.BALL, Arithmetic.EXACT):
            assert EvaluationContext(arithmetic).evaluate_scalar(ElementwiseFunction("sqrt", create_scalar(0))) == 0
            assert EvaluationContext(arithmetic).evaluate_scalar(ElementwiseFunction("sqrt", create_scalar(4))) == 2
            with pytest.raises(OutsideDomainError):
                EvaluationContext(arithmetic)[ElementwiseFunction("sqrt", create_scalar(-1))]


def test_exact_evaluation_rejects_irrational_values():
    assert apply_function("sqrt", fmpq(4, 9))[0] == fmpq(2, 3) and apply_function("exp", fmpq(0))[0] == 1
    nearly_one = fmpq(*(1 + Fraction(1, 2**200)).as_integer_ratio())
    for name, entry in [("sqrt", nearly_one), ("log", nearly_one), ("cos", nearly_one - 1), ("tanh", fmpq(10**9))]:
        with pytest.raises(NotRationalError):
            apply_function(name, entry)

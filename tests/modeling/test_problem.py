import random
import re
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq
from scipy import sparse

import certlm
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic
from certlm.modeling.compilation.field_values import parse_constant_vector

RANDOM = np.random.default_rng(1)
A, X = RANDOM.random((4, 4)), RANDOM.random(4) + 0.5
S = sparse.diags_array([np.full(3, -1.0), np.full(4, 3.0), np.full(3, -0.5)], offsets=[-1, 0, 1]).tocsr()
VALID_ARGUMENTS = {"forward": "x", "x0": [1, 2], "y_delta": [0, 0], "delta": "1e-6"}


def evaluate_at_start(forward, size, **options):
    instance = certlm.Problem(forward, x0=X, y_delta=np.zeros(size), delta=1, **options).instance
    context = EvaluationContext(Arithmetic.BALL)
    return context.bind_variables({instance.x: context[instance.x0]})[instance.forward].astype(float)


def add_in_place(x):
    y = z = x * 2
    y += 1
    return z


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.exp(A @ x) - x @ A + A.dot(x) * np.dot(x, x),
        lambda x: np.array([x[0] * x[-1], np.arctan(x[1]), 3]),
        lambda x: [np.sum(x**2), x.mean(), np.tan(x[2])],
        lambda x: np.tanh(np.asarray(x)) / np.sqrt(x) + np.log1p(x) * np.expm1(-x),
        lambda x: x ** np.array([0, -2, 3, 1]) + 2**x + x**0.3 + x**1.5 + x**x + (-x) ** 3,
        lambda x: np.concatenate([np.cumsum(x[::-1]), np.diff(x), x[[0, 0, 3]], x[X.mean() < X]]),
        lambda x: np.hstack([np.convolve(x, A[0, :3], mode) for mode in ("full", "same", "valid")]),
        lambda x: np.hstack([np.convolve(x[:2], x, "same"), np.convolve(x, x, mode="same")]),
        lambda x: (np.outer(x, A[1]) + x[:, None] * A).sum(axis=0) + np.sum(A * x, axis=-1),
        lambda x: (x.reshape(2, 2).T @ x.reshape((2, -1))).ravel() + np.stack([x, 2 * x], axis=1)[:, 1],
        lambda x: S @ np.sin(x) + x @ S + sparse.csr_matrix(S) @ x,
        lambda x: np.linalg.solve(S + np.diag(x), x) + np.linalg.solve(A + np.outer(x, x), A[0]),
        lambda x: np.linalg.solve(S.T @ np.diag(x) @ S - np.diag(x[1:], 1) / 4, np.ones(4)),
        lambda x: sum(entry * index for index, entry in enumerate(x)) * np.ones(len(x)),
        add_in_place,
    ],
)
def test_traced_function_matches_numpy(function):
    expected = np.asarray(function(X))
    assert np.allclose(evaluate_at_start(function, expected.size), expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("-x**2 + 2**-1 * pi", -(X**2) + np.pi / 2),
        ("A.T @ x  # a comment\n + [1, 2, 3, n]", A.T @ X + [1, 2, 3, 4]),
        ("concatenate([x[:n - 1:2], [sum(A[1, :])], x[[3]]])", [X[0], X[2], A[1].sum(), X[3]]),
        ("convolve(x, x, 'same') * linspace(0, 1, n)", np.convolve(X, X, "same") * np.linspace(0, 1, 4)),
        ("laplacian(5) @ x", 25 * (2 * X - np.r_[0, X[:-1]] - np.r_[X[1:], 0])),
        ("laplacian(3, 3) @ x", 9 * (4 * X - X[[1, 0, 3, 2]] - X[[2, 3, 0, 1]])),
        ("+".join(["x"] * 500), 500 * X),
    ],
)
def test_formula_matches_numpy(formula, expected):
    assert np.allclose(evaluate_at_start(formula, 4, constants={"A": A, "n": 4}), expected)


def test_mesh_matrices_integrate_exactly():
    nodes = "[0, 1/7, 1/2, 2]"  # the function t, whose square has the integral 8/3
    for matrix, integral in (("mass_matrix", fmpq(8, 3)), ("stiffness_matrix", 2), ("h1_matrix", fmpq(14, 3))):
        node = parse_constant_vector("", f"{nodes} @ {matrix}({nodes}) @ {nodes}")
        assert EvaluationContext(Arithmetic.EXACT).evaluate_scalar(node) == integral


def test_strings_parse_as_decimal_and_floats_as_binary():
    inputs = ["0.1", Decimal("0.1"), Fraction(1, 10), "1/10", " 1e-1 ", 0.1, np.float32(0.1), 2**70 + 1]
    values = EvaluationContext(Arithmetic.EXACT)[parse_constant_vector("", inputs)]
    assert [Fraction(int(value.p), int(value.q)) for value in values] == [
        *[Fraction(1, 10)] * 5,
        Fraction(0.1),
        Fraction(float(np.float32(0.1))),
        2**70 + 1,
    ]
    assert EvaluationContext(Arithmetic.EXACT)[parse_constant_vector("", np.array([2**62 + 1, 0]))][0] == 2**62 + 1


def test_problem_copies_input_array():
    x0 = np.array([1.0, 2.0])
    problem = certlm.Problem(**VALID_ARGUMENTS | {"x0": x0})
    x0[:] = 0
    assert certlm.solve(problem).index == certlm.solve(problem, max_steps=500).index > 0


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"sigma": 0}, "sigma must be positive"),
        ({"sigma": "1.0"}, "sigma must lie strictly between 0 and 1"),
        ({"tau": 1}, "tau must be greater than 1"),
        ({"delta": 0}, "delta must be positive"),
        ({"delta": float("nan")}, "delta: nan is not a finite number"),
        ({"delta": "1e-99999999"}, "past the limit"),
        ({"delta": "10**10**10"}, "past the limit"),
        ({"delta": "exp(-exp(100))"}, "past the limit"),
        ({"delta": "1,5"}, "decimals a point"),
        ({"delta": "1/0"}, "delta: a divisor"),
        ({"delta": [1, 2]}, "delta must have 1"),
        ({"x0": np.array([1, np.inf])}, "x0: an entry is not a finite number"),
        ({"x0": [1j, 1]}, "not a real number"),
        ({"x0": []}, "x0: an array has 0 entries"),
        ({"x0": [[1, 2], [3]]}, "differ in shape"),
        ({"x0": np.ones((2, 2))}, "forward gives 4 values, but y_delta has 2"),
        ({"x0": np.ones((2, 3)), "y_delta": np.ones((3, 2))}, "y_delta: its shape is (3, 2)"),
        ({"x0": np.ones((2, 3)), "x_true": np.ones((3, 2))}, "x_true: its shape is (3, 2)"),
        ({"y_delta": [0]}, "forward gives 2 values, but y_delta has 1"),
        ({"y_delta": None}, "either y_delta"),
        ({"x_true": [1]}, "x_true must have 2"),
        ({"x_weights": [1, 0]}, "weights must be positive"),
        ({"y_weights": [1, 2, 3]}, "y_weights: there are 3 weights"),
        ({"x_gram": [[1, 2], [2, 1]]}, "not proved positive definite"),
        ({"x_gram": [[2, 1], [0, 2]]}, "symmetric"),
        ({"max_steps": -1}, "max_steps must be from 0"),
        ({"max_steps": 2.5}, "max_steps must be an integer"),
        ({"domain": ["x >= 0"]}, "not a strict inequality"),
        ({"constants": {"x": 1}}, "cannot be the name"),
        ({"forward": "x^2"}, "**"),
        ({"forward": "abz(x)"}, "abz is not a supported operation"),
        ({"forward": "np.exp(x)"}, "write exp(...)"),
        ({"forward": "y"}, "unknown name 'y'"),
        ({"forward": "x[2]"}, "out of bounds"),
        ({"forward": "x[0.5]"}, "integer"),
        ({"forward": "x + [1, 2, 3]"}, "shapes (2,) and (3,)"),
        ({"forward": "x * log([0, 1])"}, "log is not positive"),
        ({"forward": "exp(x, x)"}, "wrong arguments for exp"),
        ({"forward": "2 x"}, "is not a formula"),
        ({"forward": "__import__('os').getcwd()"}, "not supported"),
        ({"forward": "-" * 200 + "x"}, "nested more than"),
        ({"forward": "zeros(10**9)"}, "up to"),
        ({"forward": "outer(zeros(10**5), zeros(10**5))"}, "entries"),
        ({"forward": lambda x: None}, "not a real number"),
        ({"forward": lambda: 1}, "the function failed"),
    ],
)
def test_invalid_input_error_names_cause(changes, cause):
    with pytest.raises(certlm.InputError, match=re.escape(cause)):
        certlm.Problem(**VALID_ARGUMENTS | changes)


TOKENS = [
    *"x A n pi 0 1 2 -1 0.5 1e308 1e-999 10**9 None True 'same' ... 1j".split(),
    *"+ - * / ** @ // % < , : . = ( ) [ ] [ ] ( ) .T lambda if".split(),
    *"exp( log( sqrt( tan( sum( mean( cumsum( convolve( solve( diag( laplacian( zeros( arange( linspace( eye(".split(),
    *"reshape( concatenate( stack( outer( diff( dot( mass_matrix( power( ravel( transpose( x[ A[".split(),
]
FUNCTIONS = [token for token in TOKENS if token.endswith("(") and len(token) > 1]


def generate_formula(generator, depth):
    if not depth:
        return generator.choice(TOKENS[:14])
    first, second = (generate_formula(generator, generator.randrange(depth)) for _ in range(2))
    name, sign = generator.choice(FUNCTIONS), generator.choice(["+", "-", "*", "/", "**", "@"])
    forms = [f"({first} {sign} {second})", f"{name}{first})", f"{name}{first}, {second})", f"[{first}, {second}]"]
    return generator.choice([*forms, f"{first}[{second}]", f"{first}[{second}:]", f"A[{first}, {second}]"])


def test_fuzzed_formulas_run_or_raise_input_error():
    generator, accepted_count = random.Random(0), 0
    for count in range(4000):
        random_tokens = " ".join(generator.choices(TOKENS, k=generator.randint(1, 8)))
        text = random_tokens if count % 4 == 0 else f"x + sum({generate_formula(generator, 3)})"
        try:
            problem = certlm.Problem(
                **VALID_ARGUMENTS | {"forward": text, "constants": {"A": [[1, 2], [3, 4]], "n": 3}}
            )
        except certlm.InputError as error:
            assert str(error).startswith("forward"), text
        else:
            accepted_count += 1
            assert certlm.solve(problem, max_steps=1, max_precision=128).index <= 1
    assert accepted_count > 100

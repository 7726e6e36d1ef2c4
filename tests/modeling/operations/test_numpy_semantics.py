"""The traced graph agrees with NumPy, and functions that cannot be traced are rejected."""

import random
import re
import warnings

import numpy as np
import pytest
from scipy import sparse

import certlm
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic
from certlm.errors import OutsideDomainError

X = np.array([-0.75, 0.5, 1.25, -2.0])
A = np.arange(16.0).reshape(4, 4) / 8 - 1
SPARSE_MATRIX = sparse.csr_matrix(A)
with warnings.catch_warnings(action="ignore"):
    MATRIX = np.matrix(A)


def evaluate_at_start(forward, size, x0=X, **options):
    instance = certlm.Problem(forward, x0=x0, y_delta=np.zeros(size), delta=1, **options).instance
    context = EvaluationContext(Arithmetic.BALL)
    return instance.evaluate_forward(context.bind_variables({instance.x: context[instance.x0]})).astype(float)


def mutate_copy(x):
    y = np.array(x)
    y[0] = 0
    y *= 2
    return x + y


def mutate_alias(x):
    np.asarray(x)[0] = 0
    return x


def mutate_argument(x):
    before = x.copy()
    x *= x
    total = first = x.sum()
    total += 1
    return x + before * total / first


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x ** np.array([2, 0.5, 0.3, -1]),
        lambda x: x ** np.array([3, 1.5, -0.5, 0]),
        lambda x: (x[:, None] ** np.array([[1], [0.25], [0.5], [2]]) * A).sum(axis=1),
        lambda x: x * A[0].astype(np.float32) / np.float32(0.1) + np.array([200, 1, 2, 3], np.uint8) * x,
        lambda x: -(np.array([200, 1, 2, 3], np.uint8) - x) * (X > 0) + np.ma.array(X) * x,
        lambda x: SPARSE_MATRIX @ x + SPARSE_MATRIX.dot(x) + x @ SPARSE_MATRIX,
        lambda x: sparse.coo_array(([1.0, 2.0, 3.0], ([0, 0, 3], [1, 1, 2])), shape=(4, 4)) @ x,
        lambda x: np.concatenate([A * x, A], axis=None)[::-3],
        mutate_copy,
        mutate_alias,
        mutate_argument,
    ],
)
def test_graph_value_matches_numpy(function):
    expected = np.asarray(function(X.copy()))
    assert np.allclose(evaluate_at_start(function, expected.size), expected, rtol=1e-12)


@pytest.mark.parametrize(
    "formula",
    "0*log(x) log(x)**0 log(x)-log(x) exp(log(x)) sqrt(x)**2 x**0.5 x**[0.5,2,2,2] x**[0.3,1,1,1] (x+2)/(x+2)"
    " 0*eye(4)@log(x) (x+2)**[1,1,0,-1]".split(),
)
def test_no_simplification_widens_the_domain(formula):
    with pytest.raises(OutsideDomainError):
        evaluate_at_start(formula, 4)


def test_integer_exponent_next_to_fractional_one_keeps_domain():
    problem = certlm.Problem("x**[3, 0.5]", x0=[-1, 1], y_delta=["-1.1", "1.1"], delta="1e-3")
    assert certlm.solve(problem).status is certlm.Status.DISCREPANCY


def test_nfkc_equivalent_names_stay_distinct():
    phi, straight_phi = "\N{GREEK SMALL LETTER PHI}", "\N{GREEK PHI SYMBOL}"
    assert (evaluate_at_start(f"{straight_phi} * x + {phi}", 4, constants={phi: 1, straight_phi: 2}) == 2 * X + 1).all()


def test_problem_copies_mutable_settings():
    sigma, tau = np.array([0.5]), [3]
    problem = certlm.Problem("x", x0=1, y_delta=0, delta="1e-3", sigma=sigma, tau=tau)
    sigma[0], tau[0] = 0.9, 100
    assert certlm.solve(problem, max_steps=500).index == certlm.solve(problem).index == 9


def catch_tracing_error(x):
    try:
        return [int(entry) for entry in x]
    except ValueError:
        return np.ones(4)


def catch_unsupported_option(x):
    try:
        return np.exp(x, signature="d->d")
    except TypeError:
        return x


def assign_shape(x):
    y = x + x[0] * 0
    y.shape = (2, 2)
    return y[::-1].ravel()


@pytest.mark.parametrize(
    ("forward", "cause"),
    [
        (catch_tracing_error, "cannot become a plain number"),
        (catch_unsupported_option, "signature"),
        (assign_shape, "reshape"),
        (lambda x: (x * MATRIX).sum(axis=0), "np.asarray"),
        (lambda x: (MATRIX * x[:, None]).sum(axis=1), "np.asarray"),
        (lambda x: x * np.ma.masked_less(X, 0), "masked"),
        (lambda x: np.concatenate([x], dtype=int, casting="unsafe"), "dtype"),
        ("x * sum(linspace([0, 1], [1, 5], 2))", "single numbers"),
    ],
)
def test_rejects_untraceable_function(forward, cause):
    with pytest.raises(certlm.InputError, match=re.escape(cause)):
        evaluate_at_start(forward, 4)


def test_rejects_boolean_mask_constant(tmp_path):
    with pytest.raises(certlm.InputError, match="True and False"):
        evaluate_at_start("x[mask]", 4, constants={"mask": np.full(4, True)})
    np.save(tmp_path / "mask.npy", np.full(2, True))
    text = 'forward = "x[m]"\nx0 = [1, 2]\ny_delta = [0, 0]\ndelta = 1\n[constants]\nm = { file = "mask.npy" }'
    (tmp_path / "p.toml").write_text(text)
    with pytest.raises(certlm.InputError, match="True and False"):
        certlm.load(tmp_path / "p.toml")


@pytest.mark.parametrize("y_delta", ["(1 / k**2)[:10]", lambda k: 1 / k**2 / len(k)])
def test_l2_sequence_rejects_slicing_and_len(y_delta):
    with pytest.raises(certlm.InputError, match="no length"):
        certlm.Problem("x / k", x0=0, y_delta=y_delta, delta="0.1", space="l2")


LEAVES = "x x x A B v 2 -1 0.5 3 [2,-1,0,3] [0.5,2]".split()
TEMPLATES = [
    *(f"(P {sign} Q)" for sign in "+ - * / @ @ **".split()),
    *(f"{name}(P)" for name in "sin tanh arctan log1p sqrt square sum mean cumsum diff ravel transpose diag".split()),
    *(f"{name}(P, Q)" for name in "dot outer convolve solve".split()),
    *(f"{name}([P, Q])" for name in "concatenate stack hstack vstack".split()),
    *(f"P[{key}]" for key in "-1 1: ::-1 -3:9:2 :,None None :,1 [1,-1,1] [0,1],[1,0] 1:,[0,-1] 0,None,[1,0]".split()),
    *"(-P) P.T sum(P,0) sum(P,-1) mean(P,1) reshape(P,[2,-1]) diag(P,-1) stack([P,Q],1) concatenate([P,Q],-1)".split(),
    *"convolve(P,Q,'same') convolve(P,Q,'valid') (P**-2) (P**3)".split(),
]


def generate_formula(generator, depth):
    if not depth:
        return f"({generator.choice(LEAVES)})"
    return re.sub(
        "[PQ]", lambda _: generate_formula(generator, generator.randrange(depth)), generator.choice(TEMPLATES)
    )


def test_random_formulas_and_functions_agree_with_numpy():
    generator, compared_count = random.Random(7), 0
    constants = {"A": A + np.eye(4) * 3, "B": A[:2] + 0.3, "v": np.array([0.7, 1.9, 0.4, 1.1])}
    names = {**vars(np), **constants, "solve": np.linalg.solve}
    for _ in range(2500):
        formula = generate_formula(generator, 4)
        as_python = re.sub(r"\((\[[-\d.,]+\]|[-\d.]+)\)", r"(array(\1, float))", formula)
        function = eval(f"lambda x: ravel({as_python})", names)
        try:
            with np.errstate(all="raise"), warnings.catch_warnings(action="error"):
                expected, nearby = function(X), function(X * (1 + 1e-12))
        except ArithmeticError, ValueError, IndexError, TypeError, RuntimeWarning:
            continue
        if not np.allclose(expected, nearby) or not (np.abs(expected) < 1e6).all():
            continue  # ill-conditioned: binary64 is not a valid reference
        for forward in (f"ravel({formula})", function):
            try:
                actual = evaluate_at_start(forward, expected.size, constants=constants)
            except certlm.InputError as error:
                assert "y_delta has" not in str(error), formula
            except OutsideDomainError:
                assert re.search(r"sqrt|\*\* ", formula), formula  # NumPy also accepts the domain boundary
            else:
                assert np.allclose(actual, expected), formula
                compared_count += 1
    assert compared_count > 1500

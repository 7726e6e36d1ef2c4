import mpmath
import numpy as np
import pytest
from flint import arb, arb_mat, fmpq

from certlm.core.arithmetic import matrix_exponential
from certlm.core.arithmetic.matrix_exponential import ExponentialStages
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import to_balls, to_rationals
from certlm.core.graph.autodiff import build_cotangent, build_tangent
from certlm.core.graph.constants import Constant
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.indexing import Gather
from certlm.core.graph.matrix_functions import MatrixExponential, MatrixInverse, MatrixMultiply
from certlm.core.graph.node import STATE, Arithmetic, Variable
from certlm.errors import InputError, OutsideDomainError, UndecidedError
from certlm.files.fingerprint import compute_fingerprint

mp = mpmath.MPContext()
mp.prec = 400
x = Variable("x", 9, STATE)
POINT, FIRST, SECOND = np.random.default_rng(0).integers(-40, 40, (3, 9)) / 16
PRODUCT = MatrixMultiply(Gather(x, np.arange(6)), x, 3)
REFERENCES = {MatrixExponential(x): mp.expm, MatrixInverse(x): mp.inverse, PRODUCT: lambda a: a[:2, :] * a}


def evaluate_node(node, arithmetic=Arithmetic.BALL, point=POINT, radius=0):
    values = to_balls(point) + arb(0, radius) if arithmetic is Arithmetic.BALL else point
    return EvaluationContext(arithmetic).bind_variables({x: values})[node]


def compute_derivative(function, matrix, directions):
    """By central differences, with an error of about 2**-200."""
    if not directions:
        return function(matrix)
    step = mp.matrix(directions[0].reshape(3, 3).tolist()) * mp.ldexp(1, -100)
    ahead, behind = (compute_derivative(function, matrix + sign * step, directions[1:]) for sign in (1, -1))
    return (ahead - behind) * mp.ldexp(1, 99)


def build_derivative(node, directions):
    for direction in directions:
        node = build_tangent(node, x, Constant(direction))
    return node


def assert_enclosed(actual, expected, max_radius):
    with use_precision(400):
        for ball, value in zip(actual, expected, strict=True):
            assert ball.is_finite() and ball.rad() < max_radius
            assert ball.overlaps(arb(mp.nstr(value, 70)) + arb(0, 2.0**-170))


@pytest.mark.parametrize("node", REFERENCES)
@pytest.mark.parametrize("directions", [[], [FIRST], [FIRST, SECOND], [FIRST, FIRST]])
def test_derivatives_are_enclosed(node, directions):
    expected = compute_derivative(REFERENCES[node], mp.matrix(POINT.reshape(3, 3).tolist()), directions)
    derivative = build_derivative(node, directions)
    for bits, max_radius in ((12, 100), (30, 0.01), (128, 1e-3 if len(directions) == 2 else 1e-33)):
        with use_precision(bits):
            assert_enclosed(evaluate_node(derivative), expected, max_radius)
    with use_precision(64):
        assert_enclosed(evaluate_node(derivative, point=POINT + 2.0**-21, radius=2.0**-20), expected, 0.1)
    assert evaluate_node(derivative, Arithmetic.FLOAT) == pytest.approx([float(value) for value in expected])


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
@pytest.mark.parametrize("order", [0, 1, 2])
def test_taylor_remainder_holds_for_low_degree(monkeypatch, degree, order):
    monkeypatch.setattr(matrix_exponential, "_select_scheme", lambda norm, bits: (degree, 1))
    point, directions = np.diag([0.5, 0, 0]).ravel(), [np.diag([3.0, 0, 0]).ravel()] * order
    with use_precision(64):
        actual = evaluate_node(build_derivative(MatrixExponential(x), directions), point=point)
    assert_enclosed(actual[:1], [mp.exp(0.5) * 3**order], 100)


@pytest.mark.parametrize("node", REFERENCES)
@pytest.mark.parametrize("directions", [[], [SECOND]])
def test_vjp_is_transpose_of_jvp(node, directions):
    node, weights = build_derivative(node, directions), np.cos(np.arange(node.size))
    jvp = evaluate_node(build_derivative(node, [FIRST]), Arithmetic.FLOAT)
    assert evaluate_node(build_cotangent(node, x, Constant(weights)), Arithmetic.FLOAT) @ FIRST == pytest.approx(
        jvp @ weights
    )


def test_exact_inverse_and_product():
    identity = evaluate_node(MatrixMultiply(MatrixInverse(x), x, 3), Arithmetic.EXACT, to_rationals(POINT))
    assert identity.tolist() == [fmpq(int(entry)) for entry in np.eye(3).ravel()]


def test_singular_matrix_is_outside_the_domain():
    with use_precision(64), pytest.raises(UndecidedError):
        evaluate_node(MatrixInverse(x), point=np.arange(9.0))
    with pytest.raises(OutsideDomainError):
        evaluate_node(MatrixInverse(x), Arithmetic.EXACT, to_rationals(np.arange(9.0)))


@pytest.mark.parametrize("entry", [np.nan, np.inf, 1e30])
def test_exponential_of_unbounded_matrix_is_undecided(entry):
    with use_precision(64), pytest.raises(UndecidedError):
        evaluate_node(MatrixExponential(x), point=np.append(entry, POINT[1:]))


def test_incompatible_sizes_are_rejected():
    with pytest.raises(InputError, match="square"):
        MatrixExponential(PRODUCT)
    with pytest.raises(InputError, match="cannot share"):
        MatrixMultiply(x, PRODUCT, 2)


def test_product_has_the_fingerprint_of_its_rows():
    assert compute_fingerprint(PRODUCT) == compute_fingerprint(PRODUCT.expand_rows())
    assert np.array_equal(*(evaluate_node(node, Arithmetic.FLOAT) for node in (PRODUCT, PRODUCT.expand_rows())))


@pytest.mark.parametrize(
    ("node_type", "arithmetic", "value", "message"),
    [
        (MatrixInverse, Arithmetic.FLOAT, 0, "singular in binary64"),
        (MatrixExponential, Arithmetic.FLOAT, "inf", "overflows binary64"),
        (MatrixExponential, Arithmetic.BALL, "inf", "expm"),
    ],
)
def test_singular_or_infinite_argument_is_undecided(node_type, arithmetic, value, message):
    x = Variable("x", 1, STATE)
    with pytest.raises(UndecidedError, match=message):
        EvaluationContext(arithmetic).bind_variables({x: np.array([arithmetic.value(value)])})[node_type(x)]


def test_infinite_enclosure_of_the_exponential_is_undecided():
    stages = ExponentialStages([], [arb_mat([[arb(0, "inf")]])])
    with pytest.raises(UndecidedError, match="not finite"):
        MatrixExponential(Variable("x", 1, STATE)).evaluate(Arithmetic.BALL, stages)

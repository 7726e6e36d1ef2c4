"""Every primitive has a codec round trip, a print format, a cross-check rule and correct flags."""

import msgspec
import numpy as np
import pytest
from flint import fmpq

from certlm.certificate.codec.graph import GraphReader, GraphWriter, Operation
from certlm.certificate.problem_printer import _GraphPrinter
from certlm.core.graph.autodiff import build_tangent
from certlm.core.graph.complex_functions import ComplexFunction
from certlm.core.graph.constants import Constant, Pi, create_scalar
from certlm.core.graph.definiteness import RequirePositiveDefinite
from certlm.core.graph.edge_form import EdgeDifference, EdgeDivergence, EdgeSolve
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import FAMILIES, FUNCTIONS, ElementwiseFunction, apply_family
from certlm.core.graph.indexing import Concatenate, Cumsum, Gather, Scatter
from certlm.core.graph.linear import CachedMatrix, Convolve, Factorization, MatrixProduct, Solve
from certlm.core.graph.matrix_functions import MatrixExponential, MatrixInverse, MatrixMultiply
from certlm.core.graph.node import DIRECTION, STATE, Arithmetic, Node, Variable
from certlm.core.graph.registry import PRIMITIVES
from certlm.core.spaces.l2.asymptotics import K, TailBoundEvaluator, X
from certlm.errors import UndecidedError
from certlm.mpmath_check.dual_numbers import REFERENCE_FAMILIES, REFERENCE_FUNCTIONS, Dual, MpmathEvaluator

x, v = Variable("x", 2, STATE), Variable("v", 2, DIRECTION)
POINT, TANGENT, SWAP = np.array([0.5, 0.75]), np.array([2.0, -3.0]), np.array([1, 0])
EXAMPLES = {
    "x": x,
    "pi": Pi(),
    "1/3": create_scalar(fmpq(1, 3)),
    "[0.5, 0.75]": Constant(POINT),
    "x + x": Add(x, x),
    "x * x": Multiply(x, x),
    "-x": Negate(x),
    "x - x": Add(x, Negate(x)),
    "x / (x + x)": Multiply(x, ElementwiseFunction("reciprocal", Add(x, x))),
    "x[[1, 0]]": Gather(x, SWAP),
    "scatter(x, [1, 0], 3)": Scatter(x, SWAP, 3),
    "concatenate(x, x)": Concatenate(x, x),
    "cumsum(x)": Cumsum(x),
    "convolve(x, x)": Convolve(x, x),
    "matrix(x, 2, 1).T @ x": MatrixProduct(x, x, True),
    "solve(t1.T, x)": Solve(x, True, ((x, SWAP, np.arange(2)),)),
    "matrix(x, 2, 1) @ matrix(x, 1, 2)": MatrixMultiply(x, x, 1),
    "inv(matrix(x[[0, 1, 0, 0]], 2, 2))": MatrixInverse(Gather(x, np.array([0, 1, 0, 0]))),
    "expm(matrix(x[[0, 1, 0, 0]], 2, 2))": MatrixExponential(Gather(x, np.array([0, 1, 0, 0]))),
    "require_positive_definite(symmetric(t1))": RequirePositiveDefinite(2, ((Add(x, x), SWAP, SWAP),)),
    **{"1 / x" if name == "reciprocal" else f"{name}(x)": ElementwiseFunction(name, x) for name in FUNCTIONS},
    **{f"{name}(2, x)": apply_family(name, 2, x) for name in FAMILIES},
    "complex_wofz(x)": ComplexFunction("wofz", x, 0),
    "complex_loggamma(x)": ComplexFunction("loggamma", x, 0),
    "complex_loggamma'(x)": ComplexFunction("loggamma", x, 1),
}


PIECEWISE_CONSTANT = [EXAMPLES[f"{name}(x)"] for name in ("unit_step", "nearest_integer", "require_branch")]


def list_subclasses(base):
    return [descendant for child in base.__subclasses__() for descendant in (child, *list_subclasses(child))]


def evaluate_floats(node, point=POINT):
    return EvaluationContext(Arithmetic.FLOAT).bind_variables({x: point}).evaluate_direction(node, v, TANGENT)


def test_registry_and_examples_are_complete():
    classes = {cls for cls in list_subclasses(Node) if cls.__module__.startswith("certlm.core.graph.")}
    internal_classes = {CachedMatrix, Factorization, EdgeDifference, EdgeDivergence, EdgeSolve}  # never stored
    assert {cls for cls in classes if not cls.__name__.startswith("_")} == {*PRIMITIVES, *internal_classes}
    tags = [tag for primitive in PRIMITIVES for tag in primitive.signatures]
    assert sorted(tags) == sorted({node.tag for node in (*EXAMPLES.values(), K, X)})
    assert len({vars(primitive)["fingerprint_name"] for primitive in PRIMITIVES}) == len(PRIMITIVES)
    assert REFERENCE_FUNCTIONS.keys() == FUNCTIONS.keys()
    assert REFERENCE_FAMILIES.keys() == FAMILIES.keys()


@pytest.mark.parametrize("node", [*EXAMPLES.values(), K, X])
def test_codec_round_trip(node):
    writer, reader = GraphWriter(), GraphReader()
    index = writer.add_node(node)
    for record in msgspec.json.decode(msgspec.json.encode(writer.records), type=list[Operation]):
        reader.add_record(record)
    assert reader[index] is node


@pytest.mark.parametrize("text", EXAMPLES)
def test_print_format(text):
    assert _GraphPrinter([EXAMPLES[text]]).formulas[EXAMPLES[text]].text == text


@pytest.mark.parametrize("text", EXAMPLES)
def test_cross_check_rule_matches_value_and_jvp(text):
    node, evaluator = EXAMPLES[text], MpmathEvaluator(80)
    evaluator.cache[x] = [Dual(evaluator.mp.mpf(a), {0: b}) for a, b in zip(POINT, TANGENT.tolist(), strict=True)]
    duals = evaluator.evaluate_duals(node)
    assert [float(dual.value) for dual in duals] == pytest.approx(evaluate_floats(node))
    expected = evaluate_floats(build_tangent(node, x, v))
    assert [float(dual.partials.get(0, 0)) for dual in duals] == pytest.approx(expected)


@pytest.mark.parametrize(
    "node", [node for node in EXAMPLES.values() if set(node.inputs) == {x} and node not in PIECEWISE_CONSTANT]
)
def test_flags_match_behaviour(node):
    value, perturbed = evaluate_floats(node), evaluate_floats(node, POINT + np.array([1, 0]))
    assert node.is_linear == np.allclose(evaluate_floats(node, 3 * POINT), 3 * value)
    assert node.is_elementwise == (node.size == 2 and (perturbed != value).tolist() == [True, False])


def test_function_without_asymptotic_rule_is_undecided(monkeypatch):
    monkeypatch.setitem(FUNCTIONS, "unbounded", FUNCTIONS["sin"]._replace(asymptotic_rule=None))
    with pytest.raises(UndecidedError, match="unbounded has no asymptotic rule"):
        TailBoundEvaluator(16).compute_envelope(ElementwiseFunction("unbounded", K))

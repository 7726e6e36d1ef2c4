import random
from dataclasses import replace

import numpy as np
import pytest
from flint import arb

import certlm
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import to_balls
from certlm.core.graph import scalar_program
from certlm.core.graph.constants import Constant
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.indexing import Concatenate, Cumsum, Gather, Scatter
from certlm.core.graph.linear import MatrixProduct
from certlm.core.graph.node import Arithmetic
from certlm.core.graph.scalar_program import ProgramEvaluation, ScalarProgram
from certlm.errors import OutsideDomainError, UndecidedError

POINT = np.array([0.75, -0.5, 0.375])
BASE = certlm.Problem("x", x0=POINT, y_delta=POINT, delta=1).instance


def build_random_instance(seed):
    rng = random.Random(seed)
    nodes = [BASE.x, BASE.x, Constant(np.array([0.5, -0.25, 1.25])), Constant(np.array([1.5]))]

    def select_indices(count, size):
        return np.array([rng.randrange(size) for _ in range(count)])

    def select_node(size):
        node = rng.choice(nodes[-6:] + nodes[:1])
        return node if node.size == size else Gather(node, select_indices(size, node.size))

    builders = [
        lambda: Add(select_node(3), select_node(rng.choice([1, 3]))),
        lambda: Add(Negate(select_node(3)), Negate(select_node(3))),
        lambda: Add(select_node(3), Negate(select_node(3))),
        lambda: Multiply(Negate(select_node(rng.choice([1, 3]))), select_node(3)),
        lambda: Multiply(select_node(3), select_node(3)),
        lambda: Negate(select_node(2)),
        lambda: Concatenate(select_node(1), select_node(2)),
        lambda: Cumsum(select_node(3)),
        lambda: Scatter(select_node(4), select_indices(4, 3), 3),
        lambda: MatrixProduct(select_node(6), select_node(2), rng.random() < 0.5),
        lambda: ElementwiseFunction(rng.choice(["sin", "atan", "tanh"]), select_node(3)),
        lambda: ElementwiseFunction(rng.choice(["reciprocal", "log", "unit_step"]), select_node(1)),
    ]
    for _ in range(12):
        nodes.append(rng.choice(builders)())
    return replace(BASE, forward=Concatenate(*nodes[-3:], BASE.x))


def evaluate_graph(instance, x):
    context = EvaluationContext(Arithmetic.BALL).bind_variables({instance.x: x})
    pairs = [(i, j) for i in range(3) for j in range(i + 1)]
    second_partials = [instance.build_partial(instance.columns[i], j) for i, j in pairs]
    return np.concatenate([context[node] for node in (instance.forward, *instance.columns, *second_partials)])


def evaluate_program(instance, x):
    evaluation = ProgramEvaluation(ScalarProgram(instance.forward, instance.x), EvaluationContext(Arithmetic.BALL), x)
    vectors = [evaluation.value, *evaluation.compute_columns(), *evaluation.compute_second_partials().values()]
    return np.concatenate(vectors)


@pytest.mark.parametrize(("bits", "radius"), [(100, 0), (20, 0), (64, 2**-20)])
def test_program_encloses_graph_values_and_derivatives(monkeypatch, bits, radius):
    monkeypatch.setattr(scalar_program, "_BATCH_SIZE", 5)  # so that registers are released
    enclosed_count = rejected_count = 0
    for seed in range(40):
        instance = build_random_instance(seed)
        try:
            with use_precision(400):
                expected = evaluate_graph(instance, to_balls(POINT + radius * np.array([1, -1, 1])))
        except OutsideDomainError, UndecidedError:
            with use_precision(bits), pytest.raises((OutsideDomainError, UndecidedError)):
                evaluate_program(instance, to_balls(POINT) + arb(0, radius))
            rejected_count += 1
            continue
        with use_precision(bits):
            actual = evaluate_program(instance, to_balls(POINT) + arb(0, radius))
        max_radius = 2**14 * max(radius, 2**-bits) * (1 + np.abs(expected.astype(float)).max())
        assert all(
            ball.overlaps(value) and ball.rad() < max_radius for ball, value in zip(actual, expected, strict=True)
        )
        enclosed_count += 1
    assert enclosed_count >= 25 and rejected_count >= 3


def test_unused_element_still_restricts_domain():
    forward = Gather(ElementwiseFunction("log", BASE.x), np.array([0]))
    with pytest.raises(OutsideDomainError):
        ProgramEvaluation(ScalarProgram(forward, BASE.x), EvaluationContext(Arithmetic.BALL), to_balls(POINT))


def integrate_logistic(p):
    u, states = 0.125, []
    for _ in range(40):
        u = u + 0.125 * u * (p[0] - p[1] * u) / np.sqrt(p[1] + u)
        states.append(u)
    return np.array(states[::8])


@pytest.mark.parametrize(("x0", "status"), [([1, 1], "discrepancy"), ([1, -1], "domain-failure")])
def test_run_matches_run_on_graph(monkeypatch, tmp_path, x0, status):
    arguments = {"x0": x0, "y_delta": integrate_logistic([1.125, 0.875]), "delta": 0.04}
    actual = certlm.solve(certlm.Problem(integrate_logistic, **arguments))
    assert actual.instance.scalar_program is not None
    certlm.write_certificate(actual, tmp_path / "run.cert")
    assert certlm.audit(tmp_path / "run.cert").verdict == "proved"
    monkeypatch.setattr(scalar_program, "_MIN_NODE_COUNT", 10**9)
    expected = certlm.solve(certlm.Problem(integrate_logistic, **arguments))
    assert expected.instance.scalar_program is None
    assert (actual.status, actual.index) == (expected.status, expected.index) and actual.status == status
    for step, expected_step in zip(actual.outcome.steps, expected.outcome.steps, strict=True):
        assert step.alpha.overlaps(expected_step.alpha)

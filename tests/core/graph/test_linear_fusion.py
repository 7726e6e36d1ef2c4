import random

import numpy as np
import pytest
from flint import arb, fmpq
from scipy import sparse

import certlm
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import create_object_array, to_balls
from certlm.core.graph import linear_fusion
from certlm.core.graph.constants import Constant, Pi
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.indexing import Concatenate, Cumsum, Gather, Scatter
from certlm.core.graph.linear import MatrixProduct
from certlm.core.graph.linear_fusion import fuse_linear_updates
from certlm.core.graph.node import Arithmetic
from certlm.core.problem.compiled import create_state_variable
from certlm.errors import OutsideDomainError

X = create_state_variable(3)
SIZE = 15
GRID = np.arange(1, SIZE + 1) / (SIZE + 1)
LAPLACIAN = 2 * np.eye(SIZE) - np.eye(SIZE, k=1) - np.eye(SIZE, k=-1)


@pytest.fixture
def no_thresholds(monkeypatch):
    monkeypatch.setattr(linear_fusion, "_MIN_NODE_COUNT", 0)
    monkeypatch.setattr(linear_fusion, "_MIN_PARAMETER_USES", 1)


def build_random_graph(rng):
    nodes = [X, Constant(np.array([1.0, 0.0, -2.0]))]

    def select_indices(count, size):
        return np.array([rng.randrange(size) for _ in range(count)])

    def select_node(size):
        node = rng.choice(nodes[-4:])
        return node if node.size == size else Gather(node, select_indices(size, node.size))

    def create_constant(size):
        return Constant(create_object_array(fmpq(rng.randint(-3, 3), 3) for _ in range(size)))

    builders = [
        lambda: Add(select_node(3), select_node(rng.choice([1, 3]))),
        lambda: Add(select_node(3), Negate(select_node(3))),
        lambda: Multiply(create_constant(rng.choice([1, 3])), select_node(rng.choice([1, 3]))),
        lambda: Multiply(select_node(3), select_node(rng.choice([1, 3]))),
        lambda: Add(node := select_node(3), Negate(Multiply(select_node(rng.choice([1, 3])), Add(node, X)))),
        lambda: Concatenate(select_node(1), select_node(2)),
        lambda: Cumsum(select_node(3)),
        lambda: Scatter(select_node(4), select_indices(4, 3), 3),
        lambda: MatrixProduct(create_constant(6), select_node(rng.choice([2, 3])), rng.random() < 0.5),
        lambda: ElementwiseFunction("reciprocal", select_node(2)),
    ]
    for _ in range(14):
        nodes.append(rng.choice(builders)())
    return Concatenate(*nodes[-2:])


def evaluate_exactly(root, point):
    """None outside the domain."""
    try:
        return EvaluationContext(Arithmetic.EXACT).bind_variables({X: create_object_array(point)})[root].tolist()
    except OutsideDomainError:
        return None


def test_fused_graph_has_same_exact_values_and_domain(no_thresholds):
    rewritten_count = outside_count = 0
    for seed in range(150):
        root = build_random_graph(rng := random.Random(seed))
        if (fused := fuse_linear_updates(root)) is not root:
            rewritten_count += 1
            for point in ([fmpq(rng.randint(-1, 1)) for _ in range(3)], [fmpq(2, 7), fmpq(-5, 11), fmpq(13, 17)]):
                expected = evaluate_exactly(root, point)
                assert evaluate_exactly(fused, point) == expected
                outside_count += expected is None
    assert rewritten_count >= 40 and outside_count >= 5


@pytest.mark.parametrize("operand", [X, Constant(np.zeros(1))])
def test_unused_node_still_restricts_domain(no_thresholds, operand):
    selected = Gather(Concatenate(X, ElementwiseFunction("reciprocal", operand)), np.arange(3))
    assert evaluate_exactly(fuse_linear_updates(Add(X, Negate(selected))), [fmpq(0)] * 3) is None


def test_irrational_factor_is_not_expanded(no_thresholds):
    root = Add(X, Negate(Multiply(Pi(), X)))
    assert fuse_linear_updates(root) is root


def assign_interior(u, q):
    u = u.copy()
    u[1:-1] += 0.45 * (u[2:] - 2 * u[1:-1] + u[:-2]) - 0.001 * q[1:-1] * u[1:-1]
    return u


UPDATES = {
    "dense": lambda u, q: u - 0.45 * (LAPLACIAN @ u + 0.002 * q * u),
    "sparse": lambda u, q: u - 0.45 * (sparse.csr_array(LAPLACIAN) @ u) - 0.001 * q * u,
    "diffusivity": lambda u, q: u + 0.2 * np.diff((1 + np.append(q, 0) / 2) * np.diff(u, prepend=0, append=0)),
    "scalar diffusivity": lambda u, q: u - 0.4 * q[-1] / 2 * (LAPLACIAN @ u),
    "slices": assign_interior,
    "periodic": lambda u, q: u + 0.45 * (np.roll(u, 1) - 2 * u + np.roll(u, -1)) + 0.001 * q,
}


def create_heat_problem(update):
    def forward(q):
        u = np.sin(np.pi * GRID) + 0 * q
        for _ in range(40):
            u = update(u, q)
        return u

    return certlm.Problem(forward, x0=GRID, y_delta=forward(2 * GRID), delta=0.01)


@pytest.mark.parametrize("update", UPDATES.values(), ids=UPDATES)
def test_explicit_diffusion_does_not_inflate_radii(update):
    instance = create_heat_problem(update).instance
    with use_precision(64):
        context = EvaluationContext(Arithmetic.BALL).bind_variables({instance.x: to_balls(GRID) + arb(0, 2**-50)})
        plain, fused = context[instance.forward], context[instance.fused.forward]
    assert max(ball.rad() for ball in fused) < 2**-44 < 2**-26 < max(ball.rad() for ball in plain)
    assert all(map(arb.overlaps, plain, fused, strict=True))


def test_explicit_diffusion_is_solved_at_low_precision_and_audited(tmp_path):
    run = certlm.solve(create_heat_problem(UPDATES["dense"]), max_precision=128)
    assert run.status == "discrepancy" and run.index > 0
    certlm.write_certificate(run, tmp_path / "run.cert")
    assert certlm.audit(tmp_path / "run.cert").verdict == "proved"

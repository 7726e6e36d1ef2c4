"""A differential test: random programs with views, assignments and type effects, against NumPy itself."""

import math
import random
import re
import warnings

import numpy as np
import pytest

from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic
from certlm.core.problem.compiled import create_state_variable
from certlm.errors import InputError
from certlm.modeling.compilation.complex_data import interleave_components
from certlm.modeling.compilation.function_tracing import trace_function
from certlm.modeling.tracing.trace_context import start_trace
from certlm.modeling.tracing.traced_array import TracedArray, to_array

X = np.array([[0.7, -1.3, 0.4], [1.1, 0.2, -0.6]])
TABLE = np.arange(6.0).reshape(2, 3) / 4
KEYS = "0|-1|1:|:-1|::-1|...|:,0|:,1:|1,2|0,...|1,1,...|None|[0,0]|:,[2,0]|[1,0],[2,2]|TABLE > 0.6".split("|")
# In a template, V is a variable, K an index, and E a smaller expression.
LEAVES = [*"V V V V V[K] V[K] V.T 2 0.5 1j".split(), "np.arange(3)", "np.array([3, 1, 2], np.uint8)", "TABLE[0]"]
EXPRESSIONS = """
(E + E); (E - E); (E * E); (E / 3); (-E); (+E); E**2; np.sin(E); math.cos(E); float(E); (E @ E); np.dot(E, E)
V[K]; V[K]; V.T; V.ravel(); V.ravel('K'); V.flatten(); V.reshape(-1); V.reshape(3, 2); V.reshape(3, -1, order='F')
V.copy(); np.copy(V); V.real; V.imag; V.conj(); V.astype(float); V.astype(complex); V.astype(int)
V.astype(float, copy=False)
np.asarray(E); np.asarray(E, dtype=float); np.array(E); np.array([E, E]); np.ascontiguousarray(E); np.atleast_1d(E)
np.zeros((2, 3)); np.ones(3); np.zeros(3, int); np.zeros((2, 3), complex); np.ones((3, 2), order='F'); np.full(3, E)
np.zeros_like(E); np.full_like(E, E); TABLE.copy(); (TABLE * 2); np.linspace(0, 1, 3); np.arange(3); np.eye(3)
np.sum(E); np.sum(E, 0); np.cumsum(E, -1); np.prod(E, 0); np.diff(E); np.roll(E, 1); np.flip(E); np.squeeze(E)
np.concatenate([E, E]); np.stack([E, E], -1); np.where(TABLE > 0.6, E, E); np.diag(E); np.outer(E, E); np.pad(E, 1)
np.broadcast_to(E, (2, 3)); np.split(V, [1])[1]; np.einsum('ij->ji', V); np.einsum('...i,...i', E, E); np.transpose(E)
"""
STATEMENTS = """
V = E; V = E; V = E; V = E; V = E; V[K] = E; V[K] = E; V[K] += E; V[K] *= E; V += E; V -= E; V *= E; V /= 2; V[K] = V[K]
np.add.at(V, [0, 0, 1], E); np.multiply.at(V, [1, 1], E); np.add(E, E, out=V); np.multiply(E, 2, V); np.copyto(V, E)
V.fill(E); np.fill_diagonal(V, E); V.flat[::2] = E; V.real = E; V.imag[K] = E; np.put(V, [0, 2], E); update(V, E)
V[0], V[1] = V[1], V[0]; np.add(E, 1, out=V, where=TABLE > 0.6)
"""
PROLOGUE = ["a, b, c, d = x, x * 2, np.ones((2, 3)), TABLE.copy()"]


def update(array, value):
    array[-1] = value


def choose_template(generator, templates):
    return generator.choice(re.split(r"; |\n", templates.strip()))


def expand_template(generator, template, depth):
    def expand_placeholder(match):
        if match[0] != "E":
            return generator.choice("abcd" if match[0] == "V" else KEYS)
        is_leaf = not generator.randrange(depth + 1)
        inner = generator.choice(LEAVES) if is_leaf else choose_template(generator, EXPRESSIONS)
        return expand_template(generator, inner, max(depth - 1, 0))

    return re.sub(r"(?<!')\b[VKE]\b", expand_placeholder, template)


def compile_program(statements):
    lines = [*statements, "return np.concatenate([np.ravel(value) for value in (a, b, c, d, x)])"]
    namespace = {"np": np, "math": math, "update": update, "TABLE": TABLE.copy()}
    exec("def forward(x):\n    " + "\n    ".join(lines), namespace)
    return namespace["forward"]


def generate_program(generator, statement_count):
    """Statements that NumPy runs without an error or a warning."""
    statements = list(PROLOGUE)
    while len(statements) <= statement_count:
        candidate = [*statements, expand_template(generator, choose_template(generator, STATEMENTS), 2)]
        try:
            with warnings.catch_warnings(action="error"):
                compile_program(candidate)(X.copy())
        except AttributeError, IndexError, TypeError, ValueError, Warning:
            continue
        statements = candidate
    return statements


def evaluate_traced(function):
    """Without the trace check, which would reject a wrong graph."""
    x = create_state_variable(X.size)
    with start_trace():
        graph = interleave_components(to_array(trace_function(function, TracedArray(x, X.shape)))).node
    return EvaluationContext(Arithmetic.FLOAT).bind_variables({x: X.ravel()})[graph].view(complex)


@pytest.mark.parametrize("seed", range(4))
def test_graph_never_differs_from_numpy(seed):
    generator, traced_count = random.Random(seed), 0
    for _ in range(100):
        statements = generate_program(generator, 8)
        try:
            actual = evaluate_traced(compile_program(statements))
        except InputError:
            continue
        expected = compile_program(statements)(X.copy())
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-12, err_msg="\n".join(statements))
        traced_count += 1
    assert traced_count > 75

"""Small graphs in two scalar parameters and two constant vectors, and their exact values."""

import numpy as np
from flint import fmpq

from certlm.core.graph.constants import Constant
from certlm.core.graph.elementwise import Multiply
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import STATE, Arithmetic, Variable

A, B = Variable("a", 1, STATE), Variable("b", 1, STATE)
T, S = Constant(np.arange(1.0, 7)), Constant(np.array([3.0, 1, 4, 1, 5, 9]))
T_SQUARED = Multiply(T, T)


def evaluate_exactly(node):
    values = {A: np.array([fmpq(2, 7)]), B: np.array([fmpq(-5, 3)])}
    return EvaluationContext(Arithmetic.EXACT).bind_variables(values)[node]

import numpy as np
import pytest
from flint import arb, fmpq

from certlm.core.graph.constants import Pi, create_scalar
from certlm.core.graph.elementwise import Multiply, Negate
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.matrix_functions import MatrixMultiply
from certlm.core.graph.node import STATE, Arithmetic, Variable
from certlm.core.graph.piecewise import build_unit_step
from certlm.core.graph.pruning import UndefinedEntryError, find_live_operand_entries, prune_domain


def test_entry_of_a_matrix_product_uses_one_row_and_one_column():
    product = MatrixMultiply(Variable("a", 4, STATE), Variable("b", 4, STATE), 2)
    masks = [find_live_operand_entries(product, position, np.arange(4) == 1) for position in range(2)]
    assert [np.flatnonzero(mask).tolist() for mask in masks] == [[0, 1], [1, 3]]


def test_irrational_constant_outside_the_domain_is_rejected():
    with pytest.raises(UndefinedEntryError, match="is not positive"):
        prune_domain(ElementwiseFunction("log", Negate(Pi())))


@pytest.mark.parametrize("is_power", [False, True])
def test_root_of_a_positive_part_is_defined_on_its_zero_piece(is_power):
    x = Variable("x", 1, STATE)
    positive_part = Multiply(build_unit_step(x), x)
    root = ElementwiseFunction("sqrt", positive_part)
    if is_power:
        root = ElementwiseFunction(
            "exp", Multiply(create_scalar(fmpq(1, 2)), ElementwiseFunction("log", positive_part))
        )
    constants, pruned = EvaluationContext(Arithmetic.BALL), prune_domain(root)
    values = [constants.bind_variables({x: np.array([arb(point)])}).evaluate_scalar(pruned) for point in (-1, 4)]
    assert list(map(float, values)) == pytest.approx([0, 2])

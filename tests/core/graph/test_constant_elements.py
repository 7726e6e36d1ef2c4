import numpy as np

from certlm.core.graph.constant_elements import ConstantAnalysis
from certlm.core.graph.constants import Constant
from certlm.core.graph.matrix_functions import MatrixMultiply
from certlm.core.graph.node import STATE, Variable


def test_zero_row_of_a_factor_gives_a_zero_row_of_the_matrix_product():
    product = MatrixMultiply(Constant(np.array([0.0, 0, 0, 1])), Variable("x", 4, STATE), 2)
    assert ConstantAnalysis().get_facts(product).find_equal(0).tolist() == [True, True, False, False]

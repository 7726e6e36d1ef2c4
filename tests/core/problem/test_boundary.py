"""A zero argument of sqrt or log is outside the domain only if that is proved."""

import numpy as np
import pytest
from flint import arb, fmpq

from certlm.core.graph.constants import Constant, create_scalar
from certlm.core.graph.domains import BoundaryError
from certlm.core.graph.elementwise import Add, Multiply
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.node import STATE, Arithmetic, Variable
from certlm.core.problem.boundary import check_boundary
from certlm.errors import OutsideDomainError

X = Variable("x", 1, STATE)
SQUARE = Multiply(X, X)
LOGARITHM = ElementwiseFunction("log", SQUARE)


def build_root(offsets, slopes):
    linear_part = Multiply(Constant(np.array(slopes, float)), X)
    return ElementwiseFunction("sqrt", Add(Add(Constant(np.array(offsets, float)), linear_part), SQUARE))


@pytest.mark.parametrize(
    ("root", "is_outside"),
    [
        (LOGARITHM, True),
        (ElementwiseFunction("exp", Multiply(create_scalar(fmpq(3, 2)), LOGARITHM)), False),
        (build_root([0, 0], [1, -1]), True),
        (build_root([0, 1], [0, 1]), False),
    ],
    ids=["logarithm", "power", "sign change", "double zero"],
)
def test_zero_argument_is_classified(root, is_outside):
    context = EvaluationContext(Arithmetic.BALL).bind_variables({X: np.array([arb(0)])})
    with pytest.raises(BoundaryError) as error:
        context[root]
    if is_outside:
        with pytest.raises(OutsideDomainError):
            check_boundary(error.value, root, X, context)
    else:
        assert check_boundary(error.value, root, X, context) is None

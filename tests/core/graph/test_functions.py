import pytest
from flint import fmpq

from certlm.core.graph.constants import create_scalar
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import apply_family
from certlm.core.graph.node import Arithmetic
from certlm.errors import OutsideDomainError


def test_bessel_function_of_the_constant_zero_exists_only_for_a_positive_order():
    context = EvaluationContext(Arithmetic.BALL)
    assert context.evaluate_scalar(apply_family("bessel_j", fmpq(1, 2), create_scalar(0))).is_zero()
    with pytest.raises(OutsideDomainError):
        context.evaluate_scalar(apply_family("bessel_j", fmpq(-1, 2), create_scalar(0)))

import numpy as np
import pytest

from certlm.core.graph.constants import Constant
from certlm.core.spaces.functions.operations import FunctionOperation
from certlm.errors import InputError


def create_operation(name, *sizes):
    return FunctionOperation(name, *(Constant(np.arange(size, dtype=float)) for size in sizes))


@pytest.mark.parametrize(("name", "sizes", "expected"), [("convolve", (1, 3), 3), ("evaluate", (2, 3), 6)])
def test_size_follows_from_the_operands(name, sizes, expected):
    assert create_operation(name, *sizes).size == expected


def test_operands_that_do_not_broadcast_are_rejected():
    with pytest.raises(InputError, match="different sizes"):
        create_operation("convolve", 2, 3)

import pytest
from flint import fmpq

from certlm.core.spaces.functions.model import create_constant
from certlm.core.spaces.functions.space import CELL_COUNT, FunctionSpace
from certlm.errors import UndecidedError
from tests.core.spaces.functions.rational_reference import THREE_PIECES, UNIT_INTERVAL


def test_exact_element_must_have_the_partition_of_the_space():
    space = FunctionSpace(THREE_PIECES)
    assert space.has_exact_element(create_constant(THREE_PIECES, 1))
    assert not space.has_exact_element(create_constant(UNIT_INTERVAL, 1))
    assert not space.has_exact_element(create_constant(THREE_PIECES, fmpq(1, 3)))


def test_gram_matrix_bound_is_undecided():
    with pytest.raises(UndecidedError, match="no Gram matrix"):
        FunctionSpace(UNIT_INTERVAL).bound_inverse_diagonal(None)


def test_cell_midpoints_span_the_interval():
    first, *_, last = FunctionSpace(THREE_PIECES).list_cell_midpoints()
    assert first + 1 == 2 - last == fmpq(3, 2 * CELL_COUNT)

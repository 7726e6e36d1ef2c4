"""The recognition of affine formulas and jumps."""

import pytest
from flint import fmpq

from certlm.core.graph.constants import create_scalar
from certlm.core.graph.elementwise import Add, Multiply
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.indexing import Concatenate
from certlm.core.spaces.functions.formulas import find_affine_form, is_formula
from certlm.core.spaces.functions.operations import S, T, X


def test_affine_form_has_the_coefficients_of_t_s_and_one():
    two, three, five = map(create_scalar, (2, 3, 5))
    assert find_affine_form(Add(Add(Multiply(two, T), Multiply(S, three)), five)) == (fmpq(2), fmpq(3), fmpq(5))


@pytest.mark.parametrize("root", [Multiply(T, S), Multiply(T, T), Add(T, X), ElementwiseFunction("reciprocal", T)])
def test_nonaffine_formula_has_no_affine_form(root):
    assert find_affine_form(root) is None


def test_formula_is_one_element_in_the_listed_variables():
    assert is_formula(Add(T, S), T, S)
    assert not is_formula(Add(T, S), T)
    assert not is_formula(Concatenate(T, T), T)

"""The functions on ball vectors in the default storage."""

import numpy as np
from flint import arb, fmpq

from certlm.core.arithmetic.limbs.conversion import convert_balls
from certlm.core.arithmetic.limbs.vector import LimbVector, use_limbs
from certlm.core.arithmetic.vector import (
    bound_max_abs,
    compare_elements,
    create_ball_vector,
    is_all_positive,
    map_elements,
    replace_elements,
    sqrt_nonnegative,
    to_rationals,
)


def test_comparison_is_false_in_both_directions_on_a_ball_that_contains_zero():
    vector = create_ball_vector([arb(0), arb(0, 1), arb(1), arb.nan()])
    assert compare_elements(np.equal, vector).tolist() == [True, False, False, False]
    assert compare_elements(np.not_equal, vector).tolist() == [False, False, True, False]


def test_replace_elements_does_not_modify_its_input():
    vector = create_ball_vector([arb(1), arb(2)])
    assert list(replace_elements(vector, slice(1), vector[1:])) == [2, 2]
    assert list(vector) == [1, 2]


def test_floats_convert_to_their_exact_rationals():
    assert [(type(value), value) for value in to_rationals(np.array([0.375]))] == [(fmpq, fmpq(3, 8))]


def test_root_of_a_positive_ball_is_tight():
    assert sqrt_nonnegative(arb(4)) == 2


def test_limb_vector_has_the_signs_and_magnitude_bounds_of_its_balls():
    with use_limbs():
        vector = LimbVector(convert_balls([arb(3, 1)] * 2, 3))
        assert is_all_positive(vector) and not is_all_positive(-vector)
        assert map_elements(arb.abs_lower, vector)[0] <= 2 and map_elements(arb.abs_upper, vector)[0] >= 4


def test_largest_magnitude_of_an_unbounded_vector_is_not_finite():
    assert not bound_max_abs(np.array([arb(1), arb("inf"), arb(2)])).is_finite()

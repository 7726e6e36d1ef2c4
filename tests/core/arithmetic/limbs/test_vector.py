"""A limb vector agrees with a vector of FLINT balls."""

import random

import numpy as np
import pytest
from flint import arb, fmpq

from certlm.core.arithmetic import vector as vectors
from certlm.core.arithmetic.limbs.vector import LimbVector, store_numbers, use_limbs
from certlm.core.arithmetic.precision import use_precision
from tests.core.arithmetic.limbs.sampling import REFERENCE_BITS


def apply_vector_functions(vector):
    mask, indices = np.arange(len(vector)) % 3 == 0, np.array(random.Random(0).choices(range(len(vector)), k=150))
    return [
        arb(2) / (vector * vector + 1) - vector[::-1] * fmpq(1, 3),
        vectors.to_element_array(vector) - vector / arb(7),
        vectors.map_elements(arb.atan, vector),
        vectors.map_elements(arb.exp, vector * 100),
        vectors.replace_elements(vector, mask, -vector[mask]),
        vectors.concatenate_vectors([vector[:2], vector]),
        vectors.gather_vector(vector[:2], indices % 2),
        vectors.sum_segments(vector[indices], np.array([0, 7])),
        vectors.compute_cumsum(vector) + vectors.create_filled_vector(len(vector), arb.pi()),
        np.sin(vector).reshape(2, -1).sum(axis=0),
        [vector @ vector, vector[-1], (vector * arb((1, 1 << 40)))[0]],
    ]


@pytest.mark.parametrize("is_enabled", [True, False])
def test_limb_vector_agrees_with_flint_also_where_it_falls_back(is_enabled):
    floats = np.random.default_rng(0).normal(size=120)
    with use_precision(REFERENCE_BITS):
        expected = apply_vector_functions(vectors.to_balls(floats))
    with use_precision(100):
        with use_limbs():
            vector = vectors.to_balls(floats)
        with use_limbs(is_enabled):
            actual = apply_vector_functions(vector)
    assert isinstance(vector, LimbVector)
    assert isinstance(actual[0], LimbVector) is is_enabled
    for actual_vector, expected_vector in zip(actual, expected, strict=True):
        for ball, value in zip(actual_vector, expected_vector, strict=True):
            assert ball.contains(value)
            assert ball.rad() < abs(value) * 2.0**-70


def test_comparison_is_false_on_a_ball_that_contains_zero():
    with use_precision(64), use_limbs():
        vector = vectors.create_ball_vector([arb(1, 0.5), arb(-1, 0.5), arb(1, 1), arb(0, 1e-30)] * 30)
        exact = vectors.to_balls(np.array([1.0, -1, 0, 0] * 30))
        assert isinstance(vector, LimbVector)
        assert vectors.compare_elements(np.greater_equal, vector)[:4].tolist() == [True, False, False, False]
        assert vectors.compare_elements(np.not_equal, vector)[:4].tolist() == [True, True, False, False]
        assert vectors.compare_elements(np.less_equal, exact)[:4].tolist() == [False, True, True, True]


def test_rationals_are_stored_and_other_objects_are_not():
    with use_precision(200):
        assert store_numbers(np.array([fmpq(1, 3)]))[0].rel_accuracy_bits() >= 200
    assert store_numbers(np.array([fmpq(1, 3), arb(1)])) is None


def test_array_operations_without_a_limb_implementation_use_the_balls():
    with use_limbs():
        vector = store_numbers(np.arange(4.0))
        assert vector[np.array([[3], [1]])].tolist() == [[3], [1]]
        assert np.add.reduce(vector) == vector.sum() == 6

"""The exponential and its derivatives, on matrices whose exponential is known in closed form."""

import math

import pytest
from flint import arb, arb_mat

from certlm.core.arithmetic import matrix_exponential
from certlm.core.arithmetic.matrix_exponential import compute_exponential_stages
from certlm.core.arithmetic.precision import use_precision
from certlm.errors import UndecidedError


def enclose_derivative(rows, directions=(), bits=64):
    """The derivative along the multiples `directions` of the identity, which is their product times the value."""
    matrix, stages = arb_mat(rows), []
    for mask in range(2 ** len(directions)):
        indices = [index for index in range(len(directions)) if mask >> index & 1]
        subsets = [stages[submask] for submask in range(mask) if submask & mask == submask]
        matrices = [arb_mat(len(rows), len(rows), directions[index]) for index in indices]
        stages.append(compute_exponential_stages(matrix, matrices, subsets, bits))
    return stages[-1].squares[-1]


@pytest.mark.parametrize("directions", [(), (3,), (3, 5)])
@pytest.mark.parametrize("exponent", [-30, 0.375, 30])
def test_derivative_is_enclosed_with_the_requested_accuracy(exponent, directions):
    ball = enclose_derivative([[exponent]], directions, 100)[0, 0]
    with use_precision(300):
        assert ball.contains(arb(exponent).exp() * math.prod(directions))
    assert ball.rel_accuracy_bits() >= 85


@pytest.mark.parametrize("directions", [(), (3,), (3, 5), (3, 5, 7)])
def test_remainder_of_a_short_series_follows_its_formula(monkeypatch, directions):
    monkeypatch.setattr(matrix_exponential, "_select_scheme", lambda *_: (2, 0))
    ball, first_omitted = enclose_derivative([[0.5]], directions)[0, 0], 3 - len(directions)
    expected = math.exp(0.5) * math.prod(directions)
    assert ball.contains(expected)
    assert float(ball.rad()) == pytest.approx(expected * 0.5**first_omitted / math.factorial(first_omitted))


def test_norm_is_the_largest_row_sum_rounded_up():
    with use_precision(10):
        norm = matrix_exponential._bound_row_sums(arb_mat([[1, 0], [arb(-1, 2), 2**20]]))
        small_norm = matrix_exponential._bound_row_sums(arb_mat([[arb(-1, 2)]]))
    assert 2**20 + 3 <= norm < 1.01 * 2**20
    assert 3 <= small_norm < 3.01


def test_huge_argument_is_undecided():
    with pytest.raises(UndecidedError, match="not proved below"):
        enclose_derivative([[2**64]])

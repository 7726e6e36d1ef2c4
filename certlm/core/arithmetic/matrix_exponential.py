"""The matrix exponential and its derivatives, by scaling and squaring. docs/theory/linear-solves.md derives them.

A subset of the directions E_0, E_1, ... is a bit mask. The derivative along a subset reuses the intermediate matrices
of its proper subsets, which the exponential of a block triangular matrix would compute again.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from flint import arb, arb_mat, ctx

from certlm.core.arithmetic.vector import UNIT, ZERO
from certlm.deadline import check_deadline
from certlm.errors import UndecidedError

_MAX_NORM_BITS = 64


class ExponentialStages(NamedTuple):
    """The derivatives of the intermediate matrices along one subset of the directions."""

    horner: list[arb_mat]
    squares: list[arb_mat]  # the last is the derivative of the exponential


def compute_exponential_stages(
    matrix: arb_mat, directions: Sequence[arb_mat], subsets: Sequence[ExponentialStages], bits: int
) -> ExponentialStages:
    """`subsets[mask]` is the result for each proper subset of `directions`. `bits` is the target accuracy."""
    size, order, full_mask = matrix.nrows(), len(directions), len(subsets)
    if not (norm := _bound_row_sums(matrix)) < 2**_MAX_NORM_BITS:
        raise UndecidedError(f"the norm of the argument of expm is not proved below 2**{_MAX_NORM_BITS}")
    if order:  # the scheme is that of the value, also if the precision has changed since
        degree, square_count = len(subsets[0].horner) - 1, len(subsets[0].squares) - 1
    else:
        degree, square_count = _select_scheme(float(norm), bits)
    scale = arb((1, -square_count))
    with ctx.workprec(bits + square_count + 8):
        constant = arb_mat(size, size, int(order == 0))  # the derivative of the identity matrix
        horner = [constant]
        for stage in range(degree):
            product = matrix * horner[stage]
            for position, direction in enumerate(directions):
                product += direction * subsets[full_mask ^ (1 << position)].horner[stage]
            horner.append(constant + product * (scale / (degree - stage)))
        first_omitted = max(0, degree + 1 - order)
        remainder = (norm * scale).exp() / arb.fac_ui(first_omitted) * math.prod([norm * scale] * first_omitted)
        remainder *= math.prod(_bound_row_sums(direction) * scale for direction in directions)
        squares = [horner[-1] + arb_mat(size, size, [UNIT * remainder] * size**2)]
        for stage in range(square_count):
            check_deadline()
            factors = [*(subset.squares[stage] for subset in subsets), squares[stage]]
            products = [factors[mask] * factors[full_mask ^ mask] for mask in range(full_mask + 1)]
            squares.append(sum(products[1:], products[0]))
    return ExponentialStages(horner, squares)


def _bound_row_sums(matrix: arb_mat) -> arb:
    """An exact upper bound on the infinity norm, or NaN."""
    bound = ZERO
    for row in matrix.tolist():
        bound = bound.max(sum(map(arb.abs_upper, row), ZERO))
    return bound.abs_upper()


def _select_scheme(norm: float, bits: int) -> tuple[int, int]:
    """The Taylor degree and the number of squarings. They affect the width and the cost alone."""
    reduction = max(1, math.isqrt(bits) - 2)  # the scaled norm is at most 2**-reduction
    square_count = max(0, math.frexp(norm)[1] + reduction)
    degree = 2
    while reduction * degree + math.lgamma(degree + 1) / math.log(2) < bits + square_count:
        degree += 1
    return degree, square_count

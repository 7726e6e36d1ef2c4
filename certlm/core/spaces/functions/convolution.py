"""Convolution from 0 to t, on a partition of one piece."""

from dataclasses import replace
from functools import lru_cache
from itertools import accumulate
from operator import mul

from flint import arb, ctx, fmpz, fmpz_poly

from certlm.core.spaces.functions.model import FunctionModel
from certlm.core.spaces.functions.polynomial import Piece, round_pieces
from certlm.deadline import check_deadline


def _list_factorials(count: int) -> list[fmpz]:
    return list(accumulate(range(1, count), mul, initial=fmpz(1)))


@lru_cache(maxsize=8)
def _transform_piece(piece: Piece) -> fmpz_poly:
    """The coefficients of t**k / k! on [0, 1]. In that basis, convolution is a product shifted by one order."""
    position, current, previous = fmpz_poly([-1, 2]), fmpz_poly(), fmpz_poly()
    doubled = 2 * position
    for c in piece[:0:-1]:
        current, previous = doubled * current - previous + 2 * c, current
    monomials = (position * current - previous + piece[0]).coeffs()
    return fmpz_poly(list(map(mul, monomials, _list_factorials(len(monomials)), strict=False)))


def _expand_monomials(coefficients: list[fmpz]) -> fmpz_poly:
    """(4 z)**n times the polynomial of degree n at t = (1 + z)**2 / (4 z), by binary splitting."""
    if len(coefficients) == 1:
        return fmpz_poly(coefficients)
    low, high = coefficients[: len(coefficients) // 2], coefficients[len(coefficients) // 2 :]
    shifted = _expand_monomials(low).left_shift(len(high)) * (1 << 2 * len(high))
    return shifted + _expand_monomials(high) * fmpz_poly([1, 1]) ** (2 * len(low))


def convolve_models(left: FunctionModel, right: FunctionModel) -> FunctionModel:
    """`left` must be square-integrable."""
    check_deadline()
    p, q, partition = left.polynomial, right.polynomial, left.partition
    (left_piece,), (right_piece,) = p.pieces, q.pieces
    product = (_transform_piece(left_piece) * _transform_piece(right_piece)).coeffs()
    degree, shift = len(product), max(0, ctx.prec + 16 - max(p.bit_length, q.bit_length))
    factorials = _list_factorials(degree + 1)[1:]
    monomials = [fmpz(0), *((c << shift) // factorial for c, factorial in zip(product, factorials, strict=True))]
    piece = list(map(int, _expand_monomials(monomials).right_shift(degree).coeffs())) or [0]
    exponent = p.exponent + q.exponent - shift
    result = FunctionModel(*round_pieces(partition, [piece], exponent - 2 * degree)).widen(arb((degree, exponent)))
    left_deviation, (right_deviation, l1_radius) = left.get_l2_deviation(), right.split_deviation()
    left_norm, right_norm = p.bound * partition.root_length + left_deviation, q.bound * partition.root_length
    sup_radius = left_norm * right_deviation + left_deviation * right_norm
    return (result * partition.length).widen(sup_radius, left_norm * l1_radius)


def reflect_model(model: FunctionModel) -> FunctionModel:
    (piece,) = model.polynomial.pieces
    reflected = replace(model.polynomial, pieces=(tuple(-c if k % 2 else c for k, c in enumerate(piece)),))
    return FunctionModel(reflected, model.sup_radius, model.l2_radius, model.l1_radius)

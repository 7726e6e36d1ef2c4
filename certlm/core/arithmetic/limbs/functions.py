"""Elementwise functions of blocks. Each returns None for an argument that it cannot enclose tightly."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial

import numpy as np
from flint import arb, ctx, fmpq

from certlm.core.arithmetic.limbs.blocks import (
    LIMB_BITS,
    Block,
    Floats,
    add_blocks,
    concatenate_blocks,
    convert_bound,
    create_zero_block,
    get_required_bits,
    multiply_blocks,
    round_block,
    round_up,
    scale_floats,
)
from certlm.core.arithmetic.limbs.conversion import convert_balls, convert_floats, convert_rationals, enclose_floats

type BlockFunction = Callable[[Block, int], Block | None]  # receives the argument and the limb count

_MAX_RANGE = 2.0**16  # the ratio of the largest value of a function to its smallest, which costs relative accuracy
_MAX_LOG_RANGE = math.log(_MAX_RANGE)
_MAX_GRID_SPACING_BITS = -4
_FLOAT_BITS = 47  # the accuracy of a polynomial in binary64
_FLOAT_TRIGONOMETRY_ERROR = 2.0**-45  # of the tables, the Taylor polynomials and their evaluation
_ONE, _HALF, _MINUS_TWO = (convert_floats(np.full(1, value), 1) for value in (1.0, 0.5, -2.0))


def bound_max_magnitude(block: Block) -> arb:
    return convert_bound(block.upper_magnitudes.max(), LIMB_BITS * block.exponent)


def bound_radii(block: Block, limb_count: int) -> Block:
    return create_zero_block(block.size) if block.radii is None else _bound_floats(block.radii, block.exponent)


def bound_magnitudes(block: Block, limb_count: int) -> Block:
    return _bound_floats(block.upper_magnitudes, block.exponent)


def _bound_floats(values: Floats, exponent: int) -> Block:
    """An exact block that is at least the nonnegative numbers values * 2**(28 exponent)."""
    shift = math.frexp(values.max())[1] - 3 * LIMB_BITS
    scaled = np.maximum(np.ceil(scale_floats(values, -shift)), values > 0)
    return convert_floats(scale_floats(scaled, shift % LIMB_BITS), 5, exponent + shift // LIMB_BITS)


@lru_cache(maxsize=1024)
def _convert_rational(value: fmpq, limb_count: int) -> Block:
    return convert_rationals(np.array([value], object), limb_count)


def _widen_block(block: Block, bound: arb, limb_count: int) -> Block:
    if bound.is_zero():
        return block
    mantissa, exponent = map(int, bound.abs_upper().man_exp())
    rows, bit_count = divmod(exponent + mantissa.bit_length(), LIMB_BITS)
    return add_blocks(block, Block(np.empty((0, 1), np.int64), rows, np.full(1, float(1 << bit_count))), limb_count)


def _evaluate_polynomial(coefficients: Sequence[fmpq], argument: Block, bits_per_term: float, limb_count: int) -> Block:
    """Horner's rule, for |argument| <= min(1/2, 2**-bits_per_term) and coefficients that do not grow after the first.

    The terms of higher degree need fewer limbs, and the highest ones only binary64.
    """
    missing_bits = [
        _get_target_bits() - degree * bits_per_term - (int(coefficient.q).bit_length() - 1)
        for degree, coefficient in enumerate(coefficients)
    ]
    tail_start = next((d for d in range(1, len(coefficients)) if missing_bits[d] <= _FLOAT_BITS), len(coefficients) - 1)
    if tail_start == len(coefficients) - 1:
        result = _convert_rational(coefficients[-1], limb_count)
    else:
        result = _evaluate_in_floats(coefficients[tail_start:], argument)
    for degree in reversed(range(tail_start)):
        count = max(2, min(limb_count, math.ceil(missing_bits[degree] / LIMB_BITS) + 1))
        addend = _convert_rational(coefficients[degree], limb_count)
        result = multiply_blocks(result, round_block(argument, count), count, addend)
    return result


def _evaluate_in_floats(coefficients: Sequence[fmpq], argument: Block) -> Block:
    """Requires |argument| <= 1/2, and that no coefficient is larger than the first."""
    values = scale_floats(argument.approximation, LIMB_BITS * argument.exponent)
    result = np.zeros(argument.size)
    for coefficient in reversed(coefficients):
        result *= values
        result += int(coefficient.p) / int(coefficient.q)
    errors = argument.midpoint_bounds * argument.approximation_error + (0 if argument.radii is None else argument.radii)
    argument_error = round_up(scale_floats(round_up(errors.max()), LIMB_BITS * argument.exponent))
    first = abs(int(coefficients[0].p) / int(coefficients[0].q))
    return enclose_floats(result, round_up(first * (4 * argument_error + 2.0**-48)), 0)


def _get_target_bits() -> int:
    return get_required_bits() + 4


def _plan_taylor_series(offset: Block) -> tuple[int, float, arb] | None:
    """A term count k, the bits gained by each term, and a bound on 2 |offset|**k / k!, if |offset| <= 1/2."""
    if not (bound := bound_max_magnitude(offset)) <= 0.5:
        return None
    bits_per_term = min(-float(bound.log()) / math.log(2), 1000) if bound > 0 else 1000
    term_count = 2
    while term_count * bits_per_term + math.log2(math.factorial(term_count)) < _get_target_bits():
        term_count += 1
    return term_count, bits_per_term, 2 * bound**term_count / math.factorial(term_count)


@lru_cache(maxsize=16)
def _tabulate_function(
    function: Callable[[arb], arb], start: int, stop: int, spacing_bits: int, limb_count: int
) -> Block | None:
    with ctx.workprec(LIMB_BITS * limb_count + 8):
        return convert_balls([function(arb((index, spacing_bits))) for index in range(start, stop)], limb_count + 1)


def _approximate_values(block: Block) -> Floats:
    with np.errstate(over="ignore"):
        return scale_floats(block.approximation, LIMB_BITS * block.exponent)  # type: ignore[no-any-return]


def _look_up_grid(
    values: Floats, functions: Sequence[Callable[[arb], arb]], max_width: float, limb_count: int
) -> tuple[Floats, list[Block]] | None:
    """Points of a grid within 1/16 of `values`, and enclosures of `functions` at those points."""
    low, high = float(values.min()), float(values.max())
    if not (max(-low, high) < 2.0**20 and high - low <= max_width):
        return None
    point_bits = min(max(len(values).bit_length() - 2, 8), 12)
    width_bits = max(math.frexp(high - low)[1], -4)
    spacing_bits = min(width_bits - point_bits, _MAX_GRID_SPACING_BITS)
    if 1 << (width_bits - spacing_bits) > max(4096, len(values)):
        return None
    indices = np.rint(scale_floats(values, -spacing_bits))
    alignment = 1 << min(point_bits - 1, 2 - spacing_bits)  # nearby arguments share a table
    start, stop = int(indices.min()) // alignment * alignment, (int(indices.max()) // alignment + 1) * alignment
    tables = [_tabulate_function(function, start, stop, spacing_bits, limb_count) for function in functions]
    points, positions = scale_floats(indices, spacing_bits), indices.astype(np.intp) - start
    return None if None in tables else (points, [table.select(positions) for table in tables if table])


def _reduce_argument(
    block: Block, functions: Sequence[Callable[[arb], arb]], max_width: float, limb_count: int
) -> tuple[Block, list[Block]] | None:
    """The offsets from the nearest points of a grid, and the values of `functions` at those points."""
    if (grid := _look_up_grid(_approximate_values(block), functions, max_width, limb_count)) is None:
        return None
    return add_blocks(block, convert_floats(grid[0], 3), limb_count, subtract=True), grid[1]


def enclose_exp(block: Block, limb_count: int) -> Block | None:
    """Values far below the largest, as in the tails of a peak, are enclosed with its absolute accuracy."""
    values = _approximate_values(block)
    high, cutoff = float(values.max()), -_get_target_bits() - 16
    if not (high - float(values.min()) > _MAX_LOG_RANGE and abs(high) <= _MAX_LOG_RANGE):
        return _enclose_exp_by_table(block, _MAX_LOG_RANGE, limb_count)
    with np.errstate(over="ignore"):
        is_negligible = (values < 0) & (scale_floats(block.lower_magnitudes, LIMB_BITS * block.exponent) > -cutoff)
    kept, omitted = np.flatnonzero(~is_negligible), np.flatnonzero(is_negligible)
    result = _enclose_exp_by_table(block.select(kept), math.inf, limb_count)
    if result is None or not len(omitted):
        return result
    tails = _widen_block(create_zero_block(len(omitted)), arb(cutoff).exp(), limb_count)
    return concatenate_blocks([result, tails], limb_count).select(np.argsort(np.concatenate([kept, omitted])))


def _enclose_exp_by_table(block: Block, max_width: float, limb_count: int) -> Block | None:
    reduction = _reduce_argument(block, [arb.exp], max_width, limb_count)
    if reduction is None or (plan := _plan_taylor_series(reduction[0])) is None:
        return None
    (offset, (table,)), (term_count, bits_per_term, remainder) = reduction, plan
    coefficients = [fmpq(1, math.factorial(degree)) for degree in range(term_count)]
    series = _evaluate_polynomial(coefficients, offset, bits_per_term, limb_count)
    return multiply_blocks(table, _widen_block(series, remainder, limb_count), limb_count)


@cache
def _tabulate_sin_and_cos() -> Floats:
    """At k / 16 for |k| <= 257, each within 2**-51."""
    with ctx.workprec(64):
        return np.array([[float(f(arb((k, -4)))) for k in range(-257, 258)] for f in (arb.sin, arb.cos)])


def _enclose_sin_and_cos_in_floats(block: Block) -> tuple[Block, Block] | None:
    """With about 42 bits of absolute accuracy, so only for arguments that are neither all small nor large."""
    if not 2.0**-8 < (magnitude := float(bound_max_magnitude(block))) < 16:
        return None
    values = _approximate_values(block)
    indices = np.rint(values * 16)
    offset, (sin_table, cos_table) = (
        values - indices / 16,
        _tabulate_sin_and_cos().take(indices.astype(int) + 257, axis=1),
    )
    square = offset * offset
    cos = 1 + square * (-1 / 2 + square * (1 / 24 - square / 720))
    sin = offset * (1 + square * (-1 / 6 + square * (1 / 120 - square / 5040)))
    errors = 1.01 * block.approximation_error * magnitude + _FLOAT_TRIGONOMETRY_ERROR
    errors = round_up(errors + (0 if block.radii is None else scale_floats(block.radii, LIMB_BITS * block.exponent)))
    return (
        enclose_floats(sin_table * cos + cos_table * sin, errors, 0),
        enclose_floats(cos_table * cos - sin_table * sin, errors, 0),
    )


@lru_cache(maxsize=2)  # a derivative needs the other function of the same block, at either end of a step
def _enclose_sin_and_cos(block: Block, limb_count: int) -> tuple[Block, Block] | tuple[None, None]:
    if _get_target_bits() <= _FLOAT_BITS and (result := _enclose_sin_and_cos_in_floats(block)):
        return result
    reduction = _reduce_argument(block, [arb.sin, arb.cos], math.inf, limb_count)
    if reduction is None or (plan := _plan_taylor_series(reduction[0])) is None:
        return None, None
    (offset, (sin_table, cos_table)), (term_count, bits_per_term, remainder) = reduction, plan
    square = multiply_blocks(offset, offset, limb_count)
    coefficients = [fmpq((-1) ** (degree // 2), math.factorial(degree)) for degree in range(term_count)]
    even, odd = (_evaluate_polynomial(coefficients[p::2], square, 2 * bits_per_term, limb_count) for p in (0, 1))
    cos, sin = (_widen_block(part, remainder, limb_count) for part in (even, multiply_blocks(odd, offset, limb_count)))

    return (
        multiply_blocks(sin_table, cos, limb_count, multiply_blocks(cos_table, sin, limb_count)),
        multiply_blocks(cos_table, cos, limb_count, multiply_blocks(sin_table.negate(), sin, limb_count)),
    )


def enclose_sin(block: Block, limb_count: int) -> Block | None:
    return _enclose_sin_and_cos(block, limb_count)[0]


def enclose_cos(block: Block, limb_count: int) -> Block | None:
    return _enclose_sin_and_cos(block, limb_count)[1]


def _enclose_hyperbolic(block: Block, limb_count: int, is_odd: bool) -> Block | None:
    if is_odd and not bound_max_magnitude(block) > 2.0**-8:  # the difference would cancel
        return None
    growing, decaying = (_enclose_exp_by_table(part, _MAX_LOG_RANGE, limb_count) for part in (block, block.negate()))
    if growing is None or decaying is None:
        return None
    return multiply_blocks(add_blocks(growing, decaying, limb_count, is_odd), _HALF, limb_count)


enclose_sinh, enclose_cosh = (partial(_enclose_hyperbolic, is_odd=is_odd) for is_odd in (True, False))


def enclose_tanh(block: Block, limb_count: int) -> Block | None:
    """1 - 2 / (exp(2 x) + 1), in which x occurs once."""
    if not bound_max_magnitude(block) > 2.0**-8:  # the difference would cancel
        return None
    power = _enclose_exp_by_table(add_blocks(block, block, limb_count), _MAX_LOG_RANGE, limb_count)
    inverse = power and enclose_reciprocal(add_blocks(power, _ONE, limb_count), limb_count)
    return inverse and multiply_blocks(inverse, _MINUS_TWO, limb_count, _ONE)


def _has_narrow_range(block: Block) -> bool:
    return bool(block.upper_magnitudes.max() < _MAX_RANGE * block.lower_magnitudes.min())


def _enclose_inverse_root(block: Block, degree: int, estimate: Block, limb_count: int) -> Block | None:
    """block**(-1/degree) for degree 1 or 2, by Newton's method from an exact `estimate` with about 50 bits.

    With e = 1 - block y**degree and |e| <= 1/2, the result is y (1 + e/degree +- 2 e**2).
    """
    y, factor = estimate, _convert_rational(fmpq(1, degree), 2)
    counts = [limb_count + 1]
    while counts[0] > 4:
        counts.insert(0, counts[0] // 2 + 2)
    for count in counts:
        y, argument = y.midpoints, block if count == counts[-1] else block.midpoints
        power = y if degree == 1 else multiply_blocks(y, y, count)
        residual = add_blocks(_ONE, multiply_blocks(argument, power, count), count, subtract=True)
        if not (bound := bound_max_magnitude(residual)) <= 2.0**-20:
            return None
        correction = _widen_block(multiply_blocks(residual, factor, count), 2 * bound * bound, count)
        y = add_blocks(y, multiply_blocks(y, correction, count), count)
    return y


def enclose_reciprocal(block: Block, limb_count: int) -> Block | None:
    if not _has_narrow_range(block):
        return None
    estimate = convert_floats(1 / block.approximation, 3, -block.exponent)
    return _enclose_inverse_root(block, 1, estimate, limb_count)


def enclose_sqrt(block: Block, limb_count: int) -> Block | None:
    if not (_has_narrow_range(block) and block.approximation.min() > 0):
        return None
    half, parity = divmod(block.exponent, 2)
    estimate = convert_floats(1 / np.sqrt(scale_floats(block.approximation, LIMB_BITS * parity)), 3, -half)
    inverse_root = _enclose_inverse_root(block, 2, estimate, limb_count)
    return inverse_root and multiply_blocks(block, inverse_root, limb_count)


def enclose_log(block: Block, limb_count: int) -> Block | None:
    """log x = y + log(1 + e), where y is an exact estimate and e = x exp(-y) - 1."""
    if not (_has_narrow_range(block) and block.approximation.min() > 0):
        return None
    estimate = convert_floats(np.log(block.approximation) + block.exponent * LIMB_BITS * math.log(2), 3).midpoints
    if (inverse := enclose_exp(estimate.negate(), limb_count + 1)) is None:
        return None
    residual = add_blocks(multiply_blocks(block, inverse, limb_count + 1), _ONE, limb_count, subtract=True)
    if not (bound := bound_max_magnitude(residual)) <= 2.0**-20:
        return None
    term_count = 2
    while bound**term_count > arb((1, -_get_target_bits())):
        term_count += 1
    coefficients = [fmpq(0), *(fmpq((-1) ** (degree + 1), degree) for degree in range(1, term_count))]
    series = _evaluate_polynomial(coefficients, residual, 20, limb_count)
    return add_blocks(estimate, _widen_block(series, bound**term_count, limb_count), limb_count)

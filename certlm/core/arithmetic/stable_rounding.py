"""Outward rounding to short decimals that depend on the exact value and not on its ball, for baselines."""

from collections.abc import Iterable
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal

from flint import arb, fmpq

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rounding import round_outward

_DIGITS = 6
_DIGITS_OF_SIDES = 10  # a margin is kept no finer than this, so that an exact 0 and a ball around it agree
_WORKING_CONTEXT = Context(40, Emin=MIN_EMIN, Emax=MAX_EMAX)
_OUTPUT_CONTEXT = Context(_DIGITS, Emin=MIN_EMIN, Emax=MAX_EMAX)
# Exact values such as 2**-10 = 0.0009765625 are rounding ties, so their balls would round in either direction.
_TIE_BREAKER = Decimal("1.0000000141421356237309504880")


def _round_to_interval(end: str, min_exponent: int | None) -> tuple[Decimal, Decimal]:
    """One unit of the last digit either side of the rounded number. Both ends increase with it."""
    value = _WORKING_CONTEXT.multiply(Decimal(end), _TIE_BREAKER)
    if not value.is_finite() or (value == 0 and min_exponent is None):
        return Decimal(end), Decimal(end)
    exponent = _OUTPUT_CONTEXT.plus(value).adjusted() - _DIGITS + 1
    if min_exponent is not None:
        exponent = max(exponent, min_exponent) if value else min_exponent
    unit = Decimal((0, (1,), exponent))
    middle = _WORKING_CONTEXT.quantize(value, unit)
    return _WORKING_CONTEXT.subtract(middle, unit), _WORKING_CONTEXT.add(middle, unit)


def get_min_exponent(sides: Iterable[arb | fmpq | None]) -> int | None:
    """None if both sides may be 0, which leaves a margin no scale."""
    ends = [[Decimal(end) for end in round_outward(side, 30)] for side in sides if side is not None]
    magnitudes = [high if low > 0 else low for low, high in ends if low > 0 or high < 0]
    return max(
        (_OUTPUT_CONTEXT.multiply(size, _TIE_BREAKER).adjusted() - _DIGITS_OF_SIDES + 1 for size in magnitudes),
        default=None,
    )


def round_stably(value: arb | fmpq, min_exponent: int | None) -> tuple[tuple[str, str], bool]:
    """Return decimal bounds on `value`, and whether both of its endpoints round identically."""
    lower, upper = (_round_to_interval(end, min_exponent) for end in round_outward(value, 30))
    return (f"{lower[0]:g}", f"{upper[1]:g}"), lower == upper or lower[0].is_infinite()


def parse_decimal_bounds(bounds: tuple[str, str]) -> arb:
    """Enclose the interval between two decimals, which may be infinite."""
    with use_precision(128):
        ends = map(Decimal, bounds)
        lower, upper = (arb(fmpq(*end.as_integer_ratio()) if end.is_finite() else float(end)) for end in ends)
        return lower.union(upper)

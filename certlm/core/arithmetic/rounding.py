"""Conversion of enclosures to decimals, with directed rounding."""

from decimal import MAX_EMAX, MIN_EMIN, ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal

from flint import arb, fmpq

from certlm.core.arithmetic.rationals import get_endpoints
from certlm_lemmas.numbers import Number, to_ball


def round_up_decimal(value: arb | fmpq, digits: int, strictly: bool = False) -> fmpq:
    """The least decimal with `digits` significant digits that is >= `value` >= 0, or > `value` if `strictly`."""
    upper = value if isinstance(value, fmpq) else get_endpoints(value)[1]
    if upper == 0:
        return fmpq(int(strictly))
    ulp = fmpq(10) ** (len(str(upper.p)) - len(str(upper.q)) - digits)
    ulp *= 10 if upper >= ulp * 10**digits else 1
    return ulp * ((upper / ulp).floor() + 1 if strictly else (upper / ulp).ceil())


def format_midpoint(value: Number) -> str:
    """About four digits, for a message."""
    text = to_ball(value).mid().str(4, radius=False)
    digits, separator, exponent = text.partition("e")
    return (digits.rstrip("0").rstrip(".") if "." in digits else digits) + separator + exponent


def round_decimal(value: fmpq, digits: int, rounding: str) -> Decimal:
    context = Context(digits, rounding, MIN_EMIN, MAX_EMAX)
    return context.divide(Decimal(int(value.p)), Decimal(int(value.q)))


def get_bounds(value: arb | fmpq) -> tuple[fmpq, fmpq]:
    return (value, value) if isinstance(value, fmpq) else get_endpoints(value)


def round_outward(value: arb | fmpq, digits: int) -> tuple[str, str]:
    """Decimal lower and upper bounds of `value`."""
    try:
        low, high = get_bounds(value)
    except OverflowError:
        return "-Infinity", "Infinity"
    return f"{round_decimal(low, digits, ROUND_FLOOR):g}", f"{round_decimal(high, digits, ROUND_CEILING):g}"


def format_enclosure(value: arb | fmpq | None, digits: int = 6) -> str:
    """One rounded number if both endpoints round to it, and otherwise both endpoints, rounded outward."""
    if value is None:
        return "-"
    try:
        low, high = (round_decimal(end, digits, ROUND_HALF_EVEN) for end in get_bounds(value))
    except OverflowError:
        return "unbounded"
    if low != high:
        return "[{}, {}]".format(*round_outward(value, 2 if low <= 0 <= high else digits))
    normalized = high.normalize(Context(digits, Emin=MIN_EMIN, Emax=MAX_EMAX))
    return f"{normalized:f}" if -4 <= normalized.adjusted() < digits else f"{normalized:e}"

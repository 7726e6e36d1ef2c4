"""NIST's models in mpmath. Each yields, for every observation, the value and then its partial derivatives."""

from collections.abc import Callable, Iterator
from typing import Any

from mpmath import mp

Numbers = list[Any]
JacobianRows = Iterator[tuple[Any, ...]]


def bennett(b: Numbers, ts: Numbers) -> JacobianRows:
    power = -1 / b[2]
    power_slope = power * power
    for t in ts:
        base = b[1] + t
        log = mp.ln(base)
        shape = mp.exp(power * log)
        value = b[0] * shape
        yield value, shape, value * power / base, value * log * power_slope


def saturation(b: Numbers, ts: Numbers) -> JacobianRows:
    for t in ts:
        decay = mp.exp(-b[1] * t)
        shape = 1 - decay
        yield b[0] * shape, shape, b[0] * t * decay


def chwirut(b: Numbers, ts: Numbers) -> JacobianRows:
    for t in ts:
        divisor = b[1] + b[2] * t
        value = mp.exp(-b[0] * t) / divisor
        slope = -value / divisor
        yield value, -t * value, slope, slope * t


def danwood(b: Numbers, ts: Numbers) -> JacobianRows:
    for t in ts:
        log = mp.ln(t)
        shape = mp.exp(b[1] * log)
        value = b[0] * shape
        yield value, shape, value * log


def enso(b: Numbers, ts: Numbers) -> JacobianRows:
    for t in ts:
        phase = 2 * mp.pi * t
        cos, sin = mp.cos_sin(phase / 12)
        value, slopes = b[0] + b[1] * cos + b[2] * sin, [mp.one, cos, sin]
        for period, even, odd in (b[3:6], b[6:9]):
            angle = phase / period
            cos, sin = mp.cos_sin(angle)
            value += even * cos + odd * sin
            slopes += (even * sin - odd * cos) * angle / period, cos, sin
        yield value, *slopes


def eckerle(b: Numbers, ts: Numbers) -> JacobianRows:
    for t in ts:
        z = (t - b[2]) / b[1]
        square = z * z
        shape = mp.exp(square / -2) / b[1]
        value = b[0] * shape
        slope = value / b[1]
        yield value, shape, slope * (square - 1), slope * z


def gauss(b: Numbers, ts: Numbers) -> JacobianRows:
    rate, peaks = -b[1], [(height, center, width, 2 / width) for height, center, width in (b[2:5], b[5:8])]
    for t in ts:
        decay = mp.exp(rate * t)
        value = b[0] * decay
        slopes = [decay, -t * value]
        for height, center, width, factor in peaks:
            z = (t - center) / width
            shape = mp.exp(-z * z)
            peak = height * shape
            slope = peak * z * factor
            value += peak
            slopes += shape, slope, slope * z
        yield value, *slopes


def rational(b: Numbers, ts: Numbers) -> JacobianRows:
    """A ratio of polynomials of one degree, the divisor's constant term being 1."""
    degree = len(b) // 2
    for t in ts:
        numerator, denominator = b[degree], b[-1]
        for k in range(degree - 1, -1, -1):
            numerator, denominator = numerator * t + b[k], denominator * t + (b[degree + k] if k else mp.one)
        slopes = [mp.one / denominator]
        for _ in range(degree):
            slopes.append(slopes[-1] * t)
        value = numerator * slopes[0]
        negative = -value
        yield value, *slopes, *[negative * slope for slope in slopes[1:]]


def lanczos(b: Numbers, ts: Numbers) -> JacobianRows:
    for t in ts:
        negative_t = -t
        first, second, third = mp.exp(b[1] * negative_t), mp.exp(b[3] * negative_t), mp.exp(b[5] * negative_t)
        p, q, r = b[0] * first, b[2] * second, b[4] * third
        yield p + q + r, first, p * negative_t, second, q * negative_t, third, r * negative_t


def mgh09(b: Numbers, ts: Numbers) -> JacobianRows:
    for t in ts:
        divisor = t * (t + b[2]) + b[3]
        ratio = t / divisor
        shape = ratio * (t + b[1])
        value = b[0] * shape
        yield value, shape, b[0] * ratio, -value * ratio, -value / divisor


def mgh10(b: Numbers, ts: Numbers) -> JacobianRows:
    for t in ts:
        divisor = t + b[2]
        power = b[1] / divisor
        shape = mp.exp(power)
        value = b[0] * shape
        slope = value / divisor
        yield value, shape, slope, -slope * power


def mgh17(b: Numbers, ts: Numbers) -> JacobianRows:
    for t in ts:
        negative_t = -t
        first, second = mp.exp(b[3] * negative_t), mp.exp(b[4] * negative_t)
        p, q = b[1] * first, b[2] * second
        yield b[0] + p + q, mp.one, first, second, p * negative_t, q * negative_t


def misra_b(b: Numbers, ts: Numbers) -> JacobianRows:
    for t in ts:
        inverse = 2 / (2 + b[1] * t)
        square = inverse * inverse
        shape = 1 - square
        yield b[0] * shape, shape, b[0] * t * square * inverse


def misra_c(b: Numbers, ts: Numbers) -> JacobianRows:
    for t in ts:
        base = 1 + 2 * b[1] * t
        inverse = 1 / mp.sqrt(base)
        shape = 1 - inverse
        yield b[0] * shape, shape, b[0] * t * inverse / base


def misra_d(b: Numbers, ts: Numbers) -> JacobianRows:
    for t in ts:
        divisor = 1 + b[1] * t
        ratio = t / divisor
        shape = b[1] * ratio
        yield b[0] * shape, shape, b[0] * ratio / divisor


def nelson(b: Numbers, ts: Numbers, us: Numbers) -> JacobianRows:
    for t, u in zip(ts, us, strict=True):
        shape = -t * mp.exp(-b[2] * u)
        term = b[1] * shape
        yield b[0] + term, mp.one, shape, -term * u


def rat42(b: Numbers, ts: Numbers) -> JacobianRows:
    for t in ts:
        growth = mp.exp(b[1] - b[2] * t)
        shape = 1 / (1 + growth)
        value = b[0] * shape
        slope = value * shape * growth
        yield value, shape, -slope, slope * t


def rat43(b: Numbers, ts: Numbers) -> JacobianRows:
    for t in ts:
        growth = mp.exp(b[1] - b[2] * t)
        power = mp.ln(1 + growth) / b[3]
        shape = mp.exp(-power)
        value = b[0] * shape
        slope = value * growth / ((1 + growth) * b[3])
        yield value, shape, -slope, slope * t, value * power / b[3]


def roszman(b: Numbers, ts: Numbers) -> JacobianRows:
    for t in ts:
        offset = t - b[3]
        factor = -1 / (mp.pi * (offset * offset + b[2] * b[2]))
        yield b[0] - b[1] * t - mp.atan(b[2] / offset) / mp.pi, mp.one, -t, factor * offset, factor * b[2]


MODELS: dict[str, Callable[..., JacobianRows]] = {
    "Bennett5": bennett,
    "DanWood": danwood,
    "ENSO": enso,
    "Eckerle4": eckerle,
    "MGH09": mgh09,
    "MGH10": mgh10,
    "MGH17": mgh17,
    "Misra1b": misra_b,
    "Misra1c": misra_c,
    "Misra1d": misra_d,
    "Nelson": nelson,
    "Rat42": rat42,
    "Rat43": rat43,
    "Roszman1": roszman,
    **dict.fromkeys(["BoxBOD", "Misra1a"], saturation),
    **dict.fromkeys(["Chwirut1", "Chwirut2"], chwirut),
    **dict.fromkeys(["Gauss1", "Gauss2", "Gauss3"], gauss),
    **dict.fromkeys(["Hahn1", "Kirby2", "Thurber"], rational),
    **dict.fromkeys(["Lanczos1", "Lanczos2", "Lanczos3"], lanczos),
}

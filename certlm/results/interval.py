"""The public enclosure types: exact endpoints, and decimals rounded outward."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from flint import arb, fmpq

from certlm.core.arithmetic.rationals import to_rational
from certlm.core.arithmetic.rounding import get_bounds, round_outward
from certlm.core.arithmetic.vector import Array, BallVector, to_floats


@dataclass(frozen=True, eq=False, repr=False)
class Interval:
    """An enclosure of one number. `float()` gives its midpoint, which is no bound."""

    ball: arb | fmpq

    @property
    def lower(self) -> Fraction:
        return _to_fraction(get_bounds(self.ball)[0])

    @property
    def upper(self) -> Fraction:
        return _to_fraction(get_bounds(self.ball)[1])

    def __contains__(self, value: object) -> bool:
        low, high = get_bounds(self.ball)
        return low <= to_rational(value) <= high

    def __float__(self) -> float:
        return float(self.ball)

    def __repr__(self) -> str:
        return "[{}, {}]".format(*round_outward(self.ball, 17))


def wrap_ball(ball: arb | None) -> Interval | None:
    return None if ball is None else Interval(ball)


def get_ball(interval: Interval | None) -> arb | fmpq | None:
    return None if interval is None else interval.ball


def _to_fraction(value: fmpq) -> Fraction:
    return Fraction(int(value.p), int(value.q))


@dataclass(frozen=True, eq=False, repr=False)
class Intervals:
    """An enclosure of an array, element by element. `np.asarray()` gives the midpoints, which are no bounds."""

    balls: BallVector  # in C order
    _shape: tuple[int, ...] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape or (len(self.balls),)

    def ravel(self) -> Intervals:
        return Intervals(self.balls)

    def __len__(self) -> int:
        return self.shape[0]

    @cached_property
    def _flat_indices(self) -> Array:
        return np.arange(len(self.balls)).reshape(self.shape)

    def __getitem__(self, index: Any) -> Any:
        indices = self._flat_indices[index]
        if not indices.ndim:
            return Interval(self.balls[int(indices)])
        return Intervals(self.balls[indices.ravel()], indices.shape)

    def __iter__(self) -> Iterator[Any]:
        return map(Interval, self.balls) if len(self.shape) == 1 else map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return to_floats(self.balls).reshape(self.shape)

    def __repr__(self) -> str:
        suffix = f", and {len(self) - 6} more" if len(self) > 6 else ""
        return f"[{', '.join(map(repr, self[:6]))}{suffix}]"

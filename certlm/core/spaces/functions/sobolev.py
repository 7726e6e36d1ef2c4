"""Enclosures of elements of H1, whose inner product is the integral of u v + u' v'."""

from functools import cached_property, lru_cache

from flint import arb, ctx, fmpq

from certlm.core.arithmetic.vector import UNIT, ZERO, sqrt_nonnegative
from certlm.core.spaces.functions.composition import compose_model
from certlm.core.spaces.functions.kernel import Source
from certlm.core.spaces.functions.model import FunctionModel, create_identity
from certlm.core.spaces.functions.polynomial import Partition


def bound_embedding(partition: Partition) -> arb:
    """The norm of the embedding of H1 into the continuous functions."""
    return (1 / arb(partition.length).tanh()).sqrt().abs_upper()


class SobolevModel:
    """Every function within `radius` in H1 of one that starts in `initial` and has a derivative in `slope`."""

    def __init__(self, initial: arb, slope: FunctionModel, radius: arb = ZERO) -> None:
        self.initial, self.slope, self.radius, self.partition = initial, slope, radius.abs_upper(), slope.partition

    def mid(self) -> SobolevModel:
        return SobolevModel(self.initial.mid(), self.slope.mid())

    def is_exact(self) -> bool:
        return self.initial.is_exact() and self.slope.is_exact() and self.radius.is_zero()

    def is_finite(self) -> bool:
        return (self.initial + self.radius).is_finite() and self.slope.is_finite()

    def abs_upper(self) -> arb:
        return (self.initial.abs_upper() + self.slope.abs_upper() + self.radius).abs_upper()

    @cached_property
    def _inner_values(self) -> FunctionModel:
        return self.slope.integrate_left() + self.initial

    def enclose_values(self) -> FunctionModel:
        return self._inner_values.widen(bound_embedding(self.partition) * self.radius)

    def enclose_cell_means(self, cell_count: int) -> list[arb]:
        return self.enclose_values().enclose_cell_means(cell_count)

    def _enclose_inner_part(self, other: SobolevModel) -> arb:
        values = self._inner_values.enclose_inner_product(other._inner_values)
        return values + self.slope.enclose_inner_product(other.slope)

    def enclose_norm(self) -> arb:
        return sqrt_nonnegative(self._enclose_inner_part(self)) + UNIT * self.radius

    def enclose_inner_product(self, other: SobolevModel) -> arb:
        deviation = self.enclose_norm().abs_upper() * other.radius + other.enclose_norm().abs_upper() * self.radius
        return self._enclose_inner_part(other) + UNIT * deviation

    def __add__(self, other: SobolevModel) -> SobolevModel:
        return SobolevModel(self.initial + other.initial, self.slope + other.slope, self.radius + other.radius)

    def __neg__(self) -> SobolevModel:
        return SobolevModel(-self.initial, -self.slope, self.radius)

    def __sub__(self, other: SobolevModel) -> SobolevModel:
        return self + -other

    def __mul__(self, factor: arb | int | fmpq) -> SobolevModel:
        return SobolevModel(self.initial * factor, self.slope * factor, self.radius * factor)

    __rmul__ = __mul__


@lru_cache(maxsize=32)
def _enclose_hyperbolic_functions(partition: Partition, bits: int) -> list[FunctionModel]:
    """cosh and sinh of the distance from the left endpoint, then of that from the right endpoint."""
    with ctx.workprec(bits):
        identity = create_identity(partition)
        distances = identity - partition.breakpoints[0], -identity + partition.breakpoints[-1]
        return [compose_model(name, distance) for distance in distances for name in ("cosh", "sinh")]


def apply_riesz_map(source: Source) -> SobolevModel:
    """The z with <z, v> = the integral of `source` v for every v. It solves a Neumann problem for -z'' + z."""
    partition, midpoint, (l2_radius, l1_radius) = source.partition, source.mid(), source.split_deviation()
    radius = l2_radius + bound_embedding(partition) * l1_radius
    with ctx.workprec(ctx.prec + int(float(partition.length) * 1.5)):  # the terms cancel by a factor exp(length)
        left_cosh, left_sinh, right_cosh, right_sinh = _enclose_hyperbolic_functions(
            partition, ctx.prec // 16 * 16 + 16
        )
        scale, right_density = 1 / arb(partition.length).sinh(), midpoint * right_cosh
        slope = left_sinh * right_density.integrate_right() - right_sinh * (midpoint * left_cosh).integrate_left()
        return SobolevModel(right_density.enclose_integral() * scale, slope * scale, radius)

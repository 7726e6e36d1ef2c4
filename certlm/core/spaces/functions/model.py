"""Enclosures of functions and measures. The method names that `arb` also has let them be elements of a ball vector."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

from flint import arb, fmpq

from certlm.core.arithmetic.vector import UNIT, ZERO, sqrt_nonnegative
from certlm.core.spaces.functions import polynomial as polynomials
from certlm.core.spaces.functions.extrema import Extrema, enclose_extrema
from certlm.core.spaces.functions.polynomial import Partition, Polynomial
from certlm.errors import UndecidedError


class FunctionModel:
    """Every `polynomial` + u + v + w whose remainders have norms within the radii: u in sup, v in L2 and w in L1."""

    def __init__(
        self, polynomial: Polynomial, sup_radius: arb = ZERO, l2_radius: arb = ZERO, l1_radius: arb = ZERO
    ) -> None:
        self.polynomial, self.partition = polynomial, polynomial.partition
        self.sup_radius, self.l2_radius = sup_radius.abs_upper(), l2_radius.abs_upper()
        self.l1_radius = l1_radius.abs_upper()

    def mid(self) -> FunctionModel:
        return FunctionModel(self.polynomial)

    def is_exact(self) -> bool:
        return self.sup_radius.is_zero() and self.is_bounded

    def is_finite(self) -> bool:
        return (self.sup_radius + self.l2_radius + self.l1_radius).is_finite()

    def abs_upper(self) -> arb:
        """The magnitude that the limits and the choice of precision use. It is no bound on the values."""
        return (self.polynomial.bound + self.sup_radius + self.l2_radius + self.l1_radius).abs_upper()

    @property
    def is_bounded(self) -> bool:
        return self.l2_radius.is_zero() and self.l1_radius.is_zero()

    def widen(self, sup_radius: arb = ZERO, l2_radius: arb = ZERO) -> FunctionModel:
        return FunctionModel(
            self.polynomial, self.sup_radius + abs(sup_radius), self.l2_radius + abs(l2_radius), self.l1_radius
        )

    def round_to_precision(self) -> FunctionModel:
        rounded, error = polynomials.round_pieces(self.partition, self.polynomial.pieces, self.polynomial.exponent)
        return FunctionModel(rounded, self.sup_radius + error, self.l2_radius, self.l1_radius)

    def reduce_precision(self) -> FunctionModel:
        rounded, error = polynomials.reduce_precision(self.polynomial)
        if rounded is self.polynomial:
            return self
        return FunctionModel(rounded, self.sup_radius + error, self.l2_radius, self.l1_radius)

    def get_sup_deviation(self) -> arb:
        """A bound on the distance from the polynomial in sup."""
        if not self.is_bounded:
            raise UndecidedError("a function is not proved bounded")
        return self.sup_radius

    def get_l2_deviation(self) -> arb:
        """A bound on the distance from the polynomial in L2."""
        if not self.l1_radius.is_zero():
            raise UndecidedError("a function is not proved square-integrable")
        return self.split_deviation()[0]

    def split_deviation(self) -> tuple[arb, arb]:
        """The radii in L2 and in L1 of two remainders whose sum is the distance from the polynomial."""
        return self.sup_radius * self.partition.root_length + self.l2_radius, self.l1_radius

    def get_l1_deviation(self) -> arb:
        return self.split_deviation()[0] * self.partition.root_length + self.l1_radius

    def bound_supremum(self) -> arb:
        return (self.polynomial.bound + self.get_sup_deviation()).abs_upper()

    def bound_supremum_tightly(self) -> arb:
        minimum, maximum = self.enclose_extrema()
        return minimum.abs_upper().max(maximum.abs_upper()).abs_upper()

    def bound_l1_norm(self) -> arb:
        return (self.polynomial.bound * self.partition.length + self.get_l1_deviation()).abs_upper()

    def enclose_extrema(self) -> Extrema:
        deviation = UNIT * self.get_sup_deviation()
        return Extrema(*(extremum + deviation for extremum in enclose_extrema(self.polynomial)))

    @cached_property
    def _polynomial_square(self) -> arb:
        return polynomials.enclose_inner_product(self.polynomial, self.polynomial)

    def enclose_norm(self) -> arb:
        """The norm in L2."""
        return sqrt_nonnegative(self._polynomial_square) + UNIT * self.get_l2_deviation()

    def enclose_inner_product(self, other: FunctionModel) -> arb:
        if other is self:
            product = self._polynomial_square
        else:
            product = polynomials.enclose_inner_product(self.polynomial, other.polynomial)
        left, right = self.get_l2_deviation(), other.get_l2_deviation()
        cross_terms = self.polynomial.bound * right + other.polynomial.bound * left
        return product + UNIT * (cross_terms * self.partition.root_length + left * right)

    def __add__(self, other: Any) -> FunctionModel:
        if isinstance(other, arb | int | fmpq):
            other = create_constant(self.partition, other)
        elif not isinstance(other, FunctionModel):
            return NotImplemented
        total, error = polynomials.add_polynomials(self.polynomial, other.polynomial)
        radii = self.l2_radius + other.l2_radius, self.l1_radius + other.l1_radius
        return FunctionModel(total, self.sup_radius + other.sup_radius + error, *radii)

    def __neg__(self) -> FunctionModel:
        return FunctionModel(-self.polynomial, self.sup_radius, self.l2_radius, self.l1_radius)

    def __sub__(self, other: Any) -> FunctionModel:
        return self + -other  # type: ignore[no-any-return]

    def __mul__(self, other: Any) -> FunctionModel:
        if isinstance(other, arb | int | float | fmpq):
            other = create_constant(self.partition, other)
        elif not isinstance(other, FunctionModel):
            return NotImplemented
        f, g = self.reduce_precision(), other.reduce_precision()
        product, error = polynomials.multiply_polynomials(f.polynomial, g.polynomial)
        f_bound, g_bound = f.polynomial.bound + f.sup_radius, g.polynomial.bound + g.sup_radius
        sup_radius = f.polynomial.bound * g.sup_radius + f.sup_radius * g_bound + error
        if f.is_bounded and g.is_bounded:
            return FunctionModel(product, sup_radius)
        if not (f.l1_radius * (g.l2_radius + g.l1_radius) + g.l1_radius * f.l2_radius).is_zero():
            raise UndecidedError("a product of functions is not proved integrable")
        l1_radius = f_bound * g.l1_radius + g_bound * f.l1_radius + f.l2_radius * g.l2_radius
        return FunctionModel(product, sup_radius, f_bound * g.l2_radius + g_bound * f.l2_radius, l1_radius)

    __rmul__ = __mul__

    def integrate_left(self) -> FunctionModel:
        """t -> the integral from the left endpoint to t."""
        antiderivative, error = polynomials.integrate_polynomial(self.polynomial)
        return FunctionModel(antiderivative, error + self.get_l1_deviation())

    def integrate_right(self) -> FunctionModel:
        """t -> the integral from t to the right endpoint."""
        antiderivative, error = polynomials.integrate_polynomial(self.polynomial, from_right=True)
        return FunctionModel(antiderivative, error + self.get_l1_deviation())

    def enclose_integral(self) -> arb:
        one = Polynomial(self.partition, ((1,),) * len(self.partition.widths), 0)
        return polynomials.enclose_inner_products([one], self.polynomial)[0] + UNIT * self.get_l1_deviation()

    def enclose_value(self, point: fmpq) -> arb:
        """The value of each continuous function of the model."""
        index = min(bisect_right(self.partition.breakpoints, point), len(self.partition.widths)) - 1
        return polynomials.enclose_value(self.polynomial, index, point) + UNIT * self.get_sup_deviation()

    def enclose_cell_means(self, cell_count: int) -> list[arb]:
        antiderivative, width = self.mid().integrate_left(), self.partition.length / cell_count
        start, deviation = self.partition.breakpoints[0], self.sup_radius + self.l2_radius / arb(width).sqrt()
        values = [antiderivative.enclose_value(start + width * index) for index in range(cell_count + 1)]
        return [(b - a) / width + UNIT * (deviation + self.l1_radius / width) for a, b in pairwise(values)]


class Measure:
    """A density plus a point mass at each breakpoint. The adjoint of point evaluation produces it."""

    def __init__(self, density: FunctionModel, masses: Sequence[arb]) -> None:
        self.density, self.masses, self.partition = density, masses, density.partition

    def mid(self) -> Measure:
        """The measure without the remainders of its density."""
        return Measure(self.density.mid(), self.masses)

    def split_deviation(self) -> tuple[arb, arb]:
        return self.density.split_deviation()

    def bound_l1_norm(self) -> arb:
        return sum(map(arb.abs_upper, self.masses), self.density.bound_l1_norm()).abs_upper()

    def __add__(self, other: FunctionModel | Measure) -> Measure:
        if isinstance(other, FunctionModel):
            return Measure(self.density + other, self.masses)
        return Measure(self.density + other.density, [a + b for a, b in zip(self.masses, other.masses, strict=True)])

    def __neg__(self) -> Measure:
        return Measure(-self.density, [-mass for mass in self.masses])

    def __mul__(self, factor: FunctionModel) -> Measure:
        """`factor` must be continuous."""
        pairs = zip(self.masses, self.partition.breakpoints, strict=True)
        return Measure(self.density * factor, [mass * factor.enclose_value(point) for mass, point in pairs])

    __radd__, __rmul__ = __add__, __mul__

    def integrate_left(self) -> FunctionModel:
        return self.density.integrate_left() + create_steps(self.partition, list(accumulate(self.masses[:-1])))

    def integrate_right(self) -> FunctionModel:
        heights = list(accumulate(self.masses[:0:-1]))[::-1]
        return self.density.integrate_right() + create_steps(self.partition, heights)

    def enclose_integral(self) -> arb:
        return sum(self.masses, self.density.enclose_integral())


def create_model(partition: Partition, pieces: Sequence[Sequence[arb]]) -> FunctionModel:
    return FunctionModel(*polynomials.round_balls(partition, pieces))


def create_steps(partition: Partition, heights: Sequence[arb]) -> FunctionModel:
    return create_model(partition, [[height] for height in heights])


def create_constant(partition: Partition, value: arb | float | fmpq) -> FunctionModel:
    rounded, error = polynomials.round_balls(partition, [[arb(value)]])
    pieces = rounded.pieces[:1] * len(partition.widths)
    return FunctionModel(Polynomial(partition, pieces, rounded.exponent), error)


def create_identity(partition: Partition) -> FunctionModel:
    return create_model(partition, [[arb((a + b) / 2), arb((b - a) / 4)] for a, b in pairwise(partition.breakpoints)])


def create_unit_ball(partition: Partition) -> FunctionModel:
    return FunctionModel(polynomials.create_zero(partition), l2_radius=arb(1))

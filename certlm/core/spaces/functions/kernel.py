"""Integral operators whose kernel is a short sum of products a(t) b(s) on each side of the diagonal."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

from flint import arb, ctx

from certlm.core.arithmetic.rationals import get_magnitude_exponent
from certlm.core.arithmetic.vector import UNIT, ZERO
from certlm.core.spaces.functions.model import FunctionModel, Measure, create_constant
from certlm.core.spaces.functions.polynomial import Partition, combine_polynomials, create_zero, enclose_inner_products

type Source = FunctionModel | Measure

_ROW_NORM_BITS, _MAX_ROW_NORM_BITS = 40, 320


class KernelTerm(NamedTuple):
    row_factor: FunctionModel  # a(t)
    column_factor: FunctionModel  # b(s)

    def bound_supremum(self) -> arb:
        return self.row_factor.bound_supremum() * self.column_factor.bound_supremum()


class Kernel:
    """Within `error` of the sum of `lower` for s < t, and of `upper` for s > t. All factors are continuous."""

    def __init__(
        self, partition: Partition, lower: Sequence[KernelTerm], upper: Sequence[KernelTerm], error: arb = ZERO
    ) -> None:
        self.partition, self.lower, self.upper, self.error = partition, lower, upper, error

    @cached_property
    def transposed(self) -> Kernel:
        lower = [KernelTerm(b, a) for a, b in self.upper]
        upper = lower if self.lower is self.upper else [KernelTerm(b, a) for a, b in self.lower]
        return Kernel(self.partition, lower, upper, self.error)

    @cached_property
    def sup_bound(self) -> arb:
        lower, upper = (sum(map(KernelTerm.bound_supremum, terms), ZERO) for terms in (self.lower, self.upper))
        return (lower.max(upper) + self.error).abs_upper()

    @cached_property
    def row_norm(self) -> arb:
        """A bound on the L2 norm of k(t, .) for every t, which is the operator's norm from L2 to sup."""
        bits = _ROW_NORM_BITS + 4 * max(0, get_magnitude_exponent(self.sup_bound))  # the terms may cancel
        with ctx.workprec(min(bits, _MAX_ROW_NORM_BITS)):
            lower, lower_error = self._integrate_square(self.lower, FunctionModel.integrate_left)
            upper, upper_error = self._integrate_square(self.upper, FunctionModel.integrate_right)
            error = (self.error + lower_error.max(upper_error)) * self.partition.root_length
            return ((lower + upper).bound_supremum_tightly().sqrt() + error).abs_upper()

    def _integrate_square(
        self, terms: Sequence[KernelTerm], integrate: Callable[[FunctionModel], FunctionModel]
    ) -> tuple[FunctionModel, arb]:
        """The integral over s of the square of the leading terms, and a bound on the sum of the others."""
        bounds, total = [term.bound_supremum() for term in terms], create_constant(self.partition, 0)
        count = sum(bound * 2**12 > bounds[0] for bound in bounds)
        for first, second in combinations_with_replacement(terms[:count], 2):
            term = first.row_factor * second.row_factor * integrate(first.column_factor * second.column_factor)
            total += term if first is second else term * 2
        return total, sum(bounds[count:], ZERO)

    def integrate_terms(self, source: Source) -> list[FunctionModel | arb]:
        """The integrals of the column factors times the midpoint of `source`, for `combine_terms`."""
        midpoint = source.mid()
        if self.lower is self.upper and isinstance(midpoint, FunctionModel) and self.lower:
            products = enclose_inner_products([b.polynomial for _, b in self.lower], midpoint.polynomial)
            size = UNIT * midpoint.bound_l1_norm()
            return [product + size * b.sup_radius for product, (_, b) in zip(products, self.lower, strict=True)]
        if self.lower is self.upper:
            return [(midpoint * b).enclose_integral() for _, b in self.lower]
        lower: list[FunctionModel | arb] = [(midpoint * b).integrate_left() for _, b in self.lower]
        return lower + [(midpoint * b).integrate_right() for _, b in self.upper]

    def _list_row_factors(self) -> list[FunctionModel]:
        return [a for a, _ in (self.lower if self.lower is self.upper else (*self.lower, *self.upper))]

    def combine_terms(self, source: Source, integrals: Sequence[FunctionModel | arb]) -> FunctionModel:
        pairs, remainder = list(zip(self._list_row_factors(), integrals, strict=True)), self._bound_remainder(source)
        if numbers := [integral for integral in integrals if isinstance(integral, arb)]:
            total, error = combine_polynomials([a.polynomial for a, _ in pairs], numbers)
            return FunctionModel(total, sum((a.sup_radius * b.abs_upper() for a, b in pairs), error + remainder))
        zero = FunctionModel(create_zero(self.partition))
        return sum((a * integral for a, integral in pairs), zero).widen(remainder)

    def bound_image(self, source: Source, integrals: Sequence[FunctionModel | arb]) -> arb:
        """A bound on the supremum of `combine_terms`, which needs no product."""
        sizes = (abs(term) if isinstance(term, arb) else term.bound_supremum() for term in integrals)
        terms = (a.bound_supremum() * size for a, size in zip(self._list_row_factors(), sizes, strict=True))
        return sum(terms, self._bound_remainder(source)).abs_upper()

    def _bound_remainder(self, source: Source) -> arb:
        l2_radius, l1_radius = source.split_deviation()
        remainder = self.sup_bound * l1_radius + self.error * source.mid().bound_l1_norm()
        return remainder if l2_radius.is_zero() else remainder + self.row_norm * l2_radius

    def apply_operator(self, source: Source) -> FunctionModel:
        return self.combine_terms(source, self.integrate_terms(source))

"""The system u' = b p + g, p' = q u - f with u = 0 at both endpoints.

With b = 1 / a and g = 0 it is -(a u')' + q u = f. Component 0 of the source is f and component 1 is g; component 0 of
the solution is u and component 1 is the flux p. In these components the solution operator is symmetric.
"""

from collections.abc import Callable
from functools import lru_cache

from flint import arb, ctx

from certlm import limits
from certlm.core.arithmetic.vector import ZERO
from certlm.core.spaces.functions.kernel import Kernel, KernelTerm, Source
from certlm.core.spaces.functions.model import FunctionModel, create_constant
from certlm.core.spaces.functions.polynomial import Polynomial
from certlm.errors import LimitExceededError, UndecidedError

VALUE, FLUX = 0, 1


@lru_cache(maxsize=32)
def _bound_norm_product(b: Polynomial, q: Polynomial) -> arb:
    """A bound on the product of the L1 norms."""
    with ctx.workprec(32):
        b_norm, q_norm = (FunctionModel(factor).reduce_precision().enclose_norm() for factor in (b, q))
        norm_product = (b_norm * q_norm * b.partition.length).abs_upper()
    if not norm_product < limits.POTENTIAL:
        raise LimitExceededError(
            f"in solve_dirichlet, length |q| |1 / a| is above {limits.POTENTIAL}, which is the limit"
        )
    return norm_product


def _select_precision(b: FunctionModel, q: FunctionModel) -> int:
    """The homogeneous solutions grow exponentially, and the Green's function cancels that growth."""
    return int(ctx.prec) + max(0, int(6 * float(_bound_norm_product(b.polynomial, q.polynomial)) ** 0.5) - 12)


def _enclose_flux(
    b: FunctionModel, q: FunctionModel, integrate: Callable[[FunctionModel], FunctionModel]
) -> FunctionModel:
    """The solution of p = 1 + K p, with K p = integrate(q integrate(b p)). A partial Neumann series proposes it."""
    norm_product, bits = _bound_norm_product(b.polynomial, q.polynomial), ctx.prec
    candidate = term = create_constant(b.partition, 1)
    for _ in range(limits.SERIES_DEGREE):
        term_bits = bits + term.polynomial.magnitude_exponent - candidate.polynomial.magnitude_exponent
        if term_bits < 0 or not term.polynomial.bound_ulps:
            break
        with ctx.workprec(min(term_bits + 8, bits + 8)):
            term = integrate(q * integrate(b * term)).mid()
        candidate = (candidate + term).mid()
    defect = integrate(q * integrate(b * candidate)) + 1 - candidate
    return candidate.widen((2 * norm_product.sqrt()).bessel_i(0) * defect.bound_supremum())


def _build_green_kernels(b_polynomial: Polynomial, q_polynomial: Polynomial) -> list[list[Kernel]]:
    """The kernels [solution component][source component] for these exact coefficients."""
    b, q, partition = FunctionModel(b_polynomial), FunctionModel(q_polynomial), b_polynomial.partition
    left_flux = _enclose_flux(b, q, FunctionModel.integrate_left)
    right_flux = _enclose_flux(b, q, FunctionModel.integrate_right)
    left = (b * left_flux).integrate_left(), left_flux
    if not (wronskian := left[VALUE].enclose_value(partition.breakpoints[-1])) != 0:
        raise UndecidedError("the operator of solve_dirichlet is not proved invertible")
    right = (b * right_flux).integrate_right() * (1 / wronskian), right_flux * (-1 / wronskian)
    return [
        [Kernel(partition, [KernelTerm(right[i], left[j])], [KernelTerm(left[i], right[j])]) for j in (VALUE, FLUX)]
        for i in (VALUE, FLUX)
    ]


@lru_cache(maxsize=32)
def _get_kernel_cache(b: Polynomial, q: Polynomial) -> dict[int, list[list[Kernel]]]:
    return {}


def get_green_kernels(b: FunctionModel, q: FunctionModel) -> list[list[Kernel]]:
    """Kernels from a higher precision are reused, since the search applies them at several precisions."""
    cache, min_bits = _get_kernel_cache(b.polynomial, q.polynomial), _select_precision(b, q)
    if (bits := min((bits for bits in cache if bits >= min_bits), default=min_bits)) not in cache:
        with ctx.workprec(bits):
            cache[bits] = _build_green_kernels(b.polynomial, q.polynomial)
    return cache[bits]


def solve_two_point(b: FunctionModel, q: FunctionModel, source: Source, row: int, column: int) -> FunctionModel:
    """Component `row` of the solution whose only source is in component `column`, for all b and q in the models."""
    kernels = get_green_kernels(b, q)
    with ctx.workprec(_select_precision(b, q)):
        integrals = kernels[row][column].integrate_terms(source)
        solution = kernels[row][column].combine_terms(source, integrals)
    radii = q.get_l2_deviation(), b.get_l2_deviation()
    if radii[VALUE].is_zero() and radii[FLUX].is_zero():
        return solution

    # The deviations of q and b are further sources, whose effect on the suprema is at most `coupling` times these.
    def bound_coupling(i: int, j: int) -> arb:
        return ZERO if radii[j].is_zero() else (kernels[i][j].row_norm * radii[j]).abs_upper()

    other = 1 - row
    own_coupling, size = bound_coupling(row, row), solution.bound_supremum()
    increment = ZERO
    if not radii[other].is_zero():  # eliminate the supremum of the other component
        if not (other_coupling := bound_coupling(other, other)) < 1:
            raise UndecidedError("the operator of solve_dirichlet is not proved invertible on the ball")
        gain = bound_coupling(row, other) / (1 - other_coupling)
        increment = gain * kernels[other][column].bound_image(source, integrals)
        own_coupling += gain * bound_coupling(other, row)
    if not own_coupling < 1:
        raise UndecidedError("the operator of solve_dirichlet is not proved invertible on the ball")
    return solution.widen((own_coupling * size + increment) / (1 - own_coupling))

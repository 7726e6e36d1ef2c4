"""Kernels that are constant on each side of the diagonal of [0, 4]^2, whose members attain every bound."""

import pytest
from flint import arb, fmpq

from certlm.core.spaces.functions.kernel import Kernel, KernelTerm
from certlm.core.spaces.functions.model import Measure
from tests.core.spaces.functions.rational_reference import LONG_INTERVAL, assert_tight_bound, create_constant_model

pytestmark = pytest.mark.usefixtures("low_precision")
parametrize_sides = pytest.mark.parametrize(("lower", "upper"), [(2, 7), (7, 2), (7, 7), (0, 7), (7, 0)])


def create_kernel(lower, upper, error=0, radius=0):
    """The largest member is (1 + radius) (side + radius) + error, or `error` on a side of 0."""
    terms = {
        side: [KernelTerm(create_constant_model(1, radius), create_constant_model(side, radius))] * bool(side)
        for side in (lower, upper)
    }
    return Kernel(LONG_INTERVAL, terms[lower], terms[upper], arb(error))


@parametrize_sides
def test_norms_are_attained_on_the_larger_side(lower, upper):
    kernel = create_kernel(lower, upper, error=1, radius=1)
    assert_tight_bound(kernel.sup_bound, 17)
    assert_tight_bound(create_kernel(lower, upper, error=1).row_norm, 2 * 8)


def test_bounds_are_rounded_up():
    kernel, source = create_kernel(2**60, 2**60, error=1), create_constant_model(1)
    assert_tight_bound(kernel.sup_bound, 2**60 + 1)
    assert_tight_bound(kernel.bound_image(source, [arb(4)]), 8)
    assert_tight_bound(kernel.bound_image(source, [arb(2**62)]), 2**62 + 4)
    assert_tight_bound(create_kernel(1, 1, error=2.0**-400).row_norm, 2 + fmpq(2, 2**400))


@pytest.mark.parametrize("is_lower", [True, False])
def test_row_norm_covers_cross_terms_and_small_terms_on_one_side(is_lower):
    terms = [KernelTerm(create_constant_model(1), create_constant_model(value)) for value in (2**13, 2**12, 1)]
    kernel = Kernel(LONG_INTERVAL, *([terms, []] if is_lower else [[], terms]))
    assert_tight_bound(kernel.row_norm, 2 * (2**13 + 2**12 + 1))


@parametrize_sides
@pytest.mark.parametrize(("error", "radius"), [(0, 0), (1, 0), (0, 1)])
def test_image_is_attained_at_the_endpoints(lower, upper, error, radius):
    kernel, source = create_kernel(lower, upper, error, radius), create_constant_model(3)
    for operator, sides in ((kernel, (upper, lower)), (kernel.transposed, (lower, upper))):
        for operand in (source, Measure(source, [arb(0), arb(0)])):
            image = operator.apply_operator(operand)
            for point, side in zip((0, 4), sides, strict=True):
                expected = 12 * ((1 + radius) * (side + radius) * bool(side) + error)
                assert expected <= image.enclose_value(fmpq(point)).upper() <= expected + 200 * radius + 0.1
            assert operator.bound_image(operand, operator.integrate_terms(operand)) >= 12 * (7 + error + radius)


@parametrize_sides
def test_source_remainders_are_attained(lower, upper):
    image = create_kernel(lower, upper, error=1).apply_operator(create_constant_model(0, 1, 4, 32))
    assert_tight_bound(image.sup_radius, 8 * 4 * (1 + 2 + 8))

"""The limit on c and the bounds on e0, against exact rationals."""

import pytest
from flint import arb, ctx, fmpq

import certlm
from certlm.core.arithmetic.precision import use_precision
from certlm.core.hypotheses import results

pytestmark = pytest.mark.usefixtures("rule_precision")


def create_instance(**changes):
    return certlm.Problem("3 * x", x0=[0], y_delta=[11], delta=1, **changes).instance


@pytest.mark.parametrize(("tau", "expected"), [(3, fmpq(1, 16)), (9, fmpq(1, 8))])
def test_c_limit_is_the_smaller_of_both_conditions(tau, expected):
    c_limit = results.compute_c_limit(create_instance(sigma="0.5", tau=tau), fmpq(2))
    assert c_limit.contains(arb(expected)) and c_limit.rad() < 1e-30


def test_lower_bound_on_e0_is_attained_by_a_linear_map():
    instance = create_instance()
    with use_precision(10):
        assert fmpq(33, 10) < results.compute_min_error(instance, fmpq(9), fmpq(3)).fmpq() <= fmpq(10, 3)


def test_precision_rises_while_the_radius_of_e0_shrinks():
    e0 = results._resolve_cancellation(lambda _: arb(1, 2.0 ** max(1000 - ctx.prec, -100)), exact=False)
    assert e0.contains(1) and e0.rad() < 1e-20

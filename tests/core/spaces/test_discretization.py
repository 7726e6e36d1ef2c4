"""The Discretization interface, for a finite-dimensional problem and for one on l2."""

import certlm
from certlm import limits
from certlm.core.problem.validation import validate_problem
from certlm.solver.truncation import estimate_truncation_bits


def create_l2_instance():
    return certlm.Problem("x", space="l2", x0="0", y_delta="2**-k", delta="1e-3").instance


def test_finite_problem_has_no_truncation_error():
    instance = certlm.Problem("x", x0=[0, 0], y_delta=[1, 2], delta="1e-3").instance
    assert instance.discretization.is_exact
    assert not instance.discretization.can_refine
    assert estimate_truncation_bits(instance) == float("inf")


def test_refinement_doubles_the_head_and_reduces_the_truncation_error():
    coarse = create_l2_instance().with_head(20)
    fine = coarse.refine_discretization()
    validate_problem(fine)
    assert "a head of 40 terms" in fine.discretization.format_scope(fine.x_space, fine.y_space)
    assert 19 <= estimate_truncation_bits(fine) - estimate_truncation_bits(coarse) <= 21


def test_refinement_stops_at_the_head_limit():
    instance = create_l2_instance().with_head(limits.HEAD - 1)
    assert instance.discretization.can_refine
    assert not instance.refine_discretization().discretization.can_refine

import pytest

import certlm


@pytest.mark.parametrize(("noise", "is_finite"), [(["0.001"], True), ("0.001 * 2**-k", False)])
def test_only_a_list_of_terms_is_finite_noise(noise, is_finite):
    problem = certlm.Problem("x / k", space="l2", x0="0", x_true="2**-k", noise=noise, delta="0.002")
    assert (problem.instance.discretization.get_finite_noise() is not None) == is_finite

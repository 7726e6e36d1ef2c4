"""The theorem's hypotheses for diagonal maps on l2."""

from itertools import permutations

import mpmath as mp
import pytest

from certlm.core.hypotheses import Witnesses, check_hypotheses
from certlm.modeling.problem import Problem
from certlm_lemmas import Verdict

BASE_ARGUMENTS = {"space": "l2", "x0": "0", "x_true": "0.29/k", "noise": ["0.9e-6"], "delta": "1e-6", "radius": "0.38"}


def check_l2_hypotheses(forward="2**-k * (exp(x) - 1)", head=32, **changes):
    return check_hypotheses(
        Problem(forward, sigma="0.5", tau=5, **BASE_ARGUMENTS | changes).instance.with_head(head), Witnesses()
    )


@pytest.mark.parametrize("head", [16, 64, 1024])
def test_all_hypotheses_are_proved_with_nearly_sharp_constants(head):
    result = check_l2_hypotheses(head=head)
    assert [finding.verdict for finding in result.findings.values()] == [Verdict.PROVED] * 5
    assert 0.6220 <= float(result.derived_c) <= 1.1 * 0.6220
    assert 1 <= float(result.derived_M) / (mp.exp(0.76) / 2) <= 1.01
    e0 = 0.29 * mp.pi / mp.sqrt(6)
    assert float(result.e0.lower()) <= e0 <= float(result.e0.upper()) <= 1.0001 * e0


@pytest.mark.parametrize(
    "forward",
    [
        "k**-4 * tanh(x)",
        "2**-k * log(1 + x)",
        "2**-k * x + 3**-k * x**2 / 2",
        "2**-k * exp((2 - 2/k) * x)",  # the tail has the largest cone constant
        "(2 - 1/k) * sinh(x)",  # and here the largest slope
    ],
)
def test_derived_constants_bound_sampled_terms(forward):
    result = check_l2_hypotheses(forward, head=4, x0="0.1/k")
    M, c = float(result.derived_M), float(result.derived_c)
    with mp.workprec(1200):
        for k in (1, 2, 4, 5, 6, 30, 1000):

            def g(x, k=k):
                return eval(forward, vars(mp) | {"k": mp.mpf(k), "x": x})

            for a, b in permutations([mp.mpf(0.1) / k + step for step in (-0.759, -0.7, 0, 0.7, 0.759)], 2):
                slope, change = mp.diff(g, a), g(a) - g(b)
                assert abs(slope) <= M
                assert abs(change - slope * (a - b)) <= c * abs(a - b) * abs(change)


def test_affine_map_has_zero_c():
    result = check_l2_hypotheses("x / k**2")
    assert result.derived_c == 0
    assert all(finding.verdict is Verdict.PROVED for finding in result.findings.values())


def test_critical_point_has_no_cone_constant():
    result = check_l2_hypotheses("2**-k * x**2")
    assert (result.derived_c, result.findings["cone"].verdict) == (None, Verdict.UNDECIDED)
    assert result.findings["derivative_bound"].verdict is Verdict.PROVED


def test_pole_in_tail_leaves_domain_undecided():
    result = check_l2_hypotheses("2**-k / (x + 0.5 + 20/k)")
    assert result.findings["domain"].verdict is Verdict.UNDECIDED
    assert "past term 32" in result.findings["domain"].reason


@pytest.mark.parametrize(
    ("noise", "verdict"),
    [("0.7e-6/k", Verdict.PROVED), ("0.785e-6/k", Verdict.UNDECIDED), ("0.9e-6/k", Verdict.REFUTED)],
)
def test_noise_norm_includes_tail(noise, verdict):
    """The norm of 0.785e-6/k exceeds delta only if the tail is included."""
    assert check_l2_hypotheses(noise=noise).findings["noise"].verdict is verdict


def test_initial_error_includes_tail():
    """radius = 0.37 lies between the norm of the head of x_true and its full norm."""
    assert check_l2_hypotheses(radius="0.37").findings["start"].verdict is Verdict.UNDECIDED
    assert check_l2_hypotheses(radius="0.3").findings["start"].verdict is Verdict.REFUTED


@pytest.mark.parametrize("rate", ["1/k", "1 - 2**-k"], ids=["head", "tail"])
def test_head_and_tail_constants_match_formula(rate):
    result = check_l2_hypotheses(f"2**-k * exp(({rate}) * x)", head=8)
    assert 1 <= float(result.derived_c) / (0.5 + 0.76 / 6) < 1.05

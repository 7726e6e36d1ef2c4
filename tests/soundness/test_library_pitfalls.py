"""Ways in which FLINT and NumPy give a wrong answer without an error, none of which may affect a result."""

import ast
import ctypes
import math
import platform
import sys
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import mpmath
import numpy as np
import pytest
from flint import arb, arb_mat, ctx, fmpq

import certlm
import certlm_lemmas
from certlm.core.arithmetic.matrix import solve_verified
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rationals import get_endpoints, is_within_magnitude_limit, to_rational
from certlm.core.arithmetic.rounding import round_outward
from certlm.core.arithmetic.vector import bound_max_abs, create_object_array
from certlm.core.graph.node import sort_topologically
from certlm.core.verdicts.claims import check_interval_claim
from certlm.results.interval import Interval
from certlm_lemmas.verdict import check_equal, check_less, check_less_equal
from tests.modeling.evaluation import assert_matches_numpy
from tests.soundness.containment import contains_value

NAN, UNBOUNDED = arb("nan"), arb(0, "inf")
LINE = {"x0": [1, 2], "y_delta": [3, 4], "delta": "0.01"}


def run_forward_map(forward, **changes):
    run = certlm.solve(certlm.Problem(forward, **LINE | changes), max_precision=256)
    return run.status, run.index


@pytest.mark.parametrize("compare", [check_less, check_less_equal, check_equal])
@pytest.mark.parametrize("ball", [arb(1, 2), NAN, UNBOUNDED, arb("inf")])
def test_overlap_and_nan_decide_nothing(compare, ball):
    for sides in ((ball, 0), (0, ball), (ball, ball)):
        assert compare("", "", *sides, "S").verdict == "undecided"


def test_a_ball_that_is_not_finite_is_no_enclosure():
    assert not any(map(is_within_magnitude_limit, (NAN, UNBOUNDED, arb("inf"))))
    assert not bound_max_abs(create_object_array([arb(1), NAN, arb(2)])).is_finite()
    assert run_forward_map("exp(exp(exp(9 * x)))") == ("solve-unverified", 0)
    with pytest.raises(AssertionError):
        contains_value(NAN, 5)


def assign_to_float_array(x):
    out = np.zeros(2)
    out[0] = x[0]
    return out + x


TRACED_CONVERSIONS = {
    "float": lambda x: x * float(x[0]),
    "complex": lambda x: x * complex(x[0]).real,
    "math.exp": lambda x: x * math.exp(x[0]),
    "math.fsum": lambda x: x * math.fsum(x),
    "assignment": assign_to_float_array,
    "astype": lambda x: np.asarray(x).astype(float),
    "interp": lambda x: np.interp(x, [0, 5], [0, 9]),
}


@pytest.mark.parametrize("forward", TRACED_CONVERSIONS.values(), ids=TRACED_CONVERSIONS)
def test_conversion_to_float_keeps_the_dependence_on_x(forward):
    assert_matches_numpy(forward, [1.0, 2.0])


MIDPOINT_CONVERSIONS = {
    "int": lambda x: x * int(x[0]),
    "mpmath": lambda x: x * mpmath.exp(x[0]),
    "mpmath.iv": lambda x: x * mpmath.iv.mpf(x[0]),
}


@pytest.mark.parametrize("forward", MIDPOINT_CONVERSIONS.values(), ids=MIDPOINT_CONVERSIONS)
def test_user_code_cannot_drop_a_radius(forward):
    with pytest.raises(certlm.InputError):
        certlm.Problem(forward, **LINE)


@pytest.mark.parametrize("value", [(1, 2), None, arb(1, 1), mpmath.pi, "1 2", "1\0 2", math.nan, math.inf, True, 1j])
def test_rejects_values_that_flint_would_misread(value):
    with pytest.raises(certlm.InputError):
        to_rational(value)
    with pytest.raises(certlm.InputError):
        certlm.Problem("x", **LINE | {"delta": value})


def test_a_float_is_its_binary_value_and_text_is_as_typed_at_every_precision():
    tie = {"x0": [0], "delta": "0.05", "tau": 2}
    assert (
        run_forward_map("x", y_delta=["0.1"], **tie)
        == run_forward_map("x", y_delta=[Fraction(1, 10)], **tie)
        == ("discrepancy", 0)
    )
    assert run_forward_map("x", y_delta=[0.1], **tie) == ("discrepancy", 1)
    problem = certlm.Problem("x", x0=["0.1"], y_delta=[0], delta=1)
    for bits in (2, 2000):
        x = certlm.solve(problem, precision=bits, max_precision=bits).x[0]
        assert x.lower < Fraction(1, 10) < x.upper <= x.lower + Fraction(1, 2**bits)


def test_integers_neither_wrap_nor_round():
    big = np.array([2**62 + 1, 3])
    problem = certlm.Problem(
        lambda x: x * big * big / 3, x0=[1, 1], y_delta=[Fraction((2**62 + 1) ** 2, 3), 3], delta=1
    )
    assert certlm.solve(problem).residual.upper < Fraction(1, 1000)


def test_arrays_are_copied():
    matrix, data = np.eye(2), np.array([1.0, 2.0])
    problem = certlm.Problem(lambda x: matrix @ x, **LINE | {"y_delta": data})
    matrix[0, 0] = data[1] = 9
    assert certlm.solve(problem).residual.upper == 0


def test_printed_bounds_and_membership_are_exact():
    with use_precision(200):
        third, tiny = arb(1) / 3, arb(fmpq(1, 10**400))
    with use_precision(2):
        assert Fraction(1, 3) in Interval(third) and Fraction(1, 3) + Fraction(1, 10**50) not in Interval(third)
        for ball, value in ((third, Fraction(1, 3)), (tiny, Fraction(1, 10**400)), (arb(5, 4), 1), (arb(5, 4), 9)):
            low, high = map(Fraction, round_outward(ball, 17))
            assert 0 < low <= value <= high


@pytest.mark.parametrize(
    "undefined_term", ["log(-x)**0", "0 * log(-x)", "atan(1 / (x - 1))", "(x - 1) / (x - 1)", "sqrt(x - 1)**2"]
)
def test_domain_error_propagates_to_output(undefined_term):
    assert run_forward_map(f"x + {undefined_term}") == ("domain-failure", 0)
    assert run_forward_map(f"x + ({undefined_term})[0]") == ("domain-failure", 0)


def test_an_ill_conditioned_solve_keeps_its_radius():
    hilbert = [[fmpq(1, i + j + 1) for j in range(14)] for i in range(14)]
    right = [[sum(row)] for row in hilbert]
    for bits in (53, 200):
        with use_precision(bits):
            solution = solve_verified(arb_mat(hilbert), arb_mat(right))
        assert contains_value(solution.entries(), [1] * 14) if solution is not None else bits == 53
    assert solve_verified(arb_mat([[arb("inf")]]), arb_mat([[1]])) is None
    assert solve_verified(arb_mat([[1]]), arb_mat([[NAN]])) is None


def test_the_cap_on_series_does_not_cut_a_convolution():
    size = 3 * ctx.cap
    y_delta = np.convolve(np.ones(size), np.ones(size))
    assert certlm.solve(certlm.Problem("convolve(x, x)", x0=[1] * size, y_delta=y_delta, delta=1)).residual.upper == 0


def test_a_vast_exponent_never_reaches_exact_conversion():
    with pytest.raises(OverflowError):
        get_endpoints(arb((1, 2**40)))
    low, high = get_endpoints(arb((1, -(2**40))))
    assert low <= 0 < high < fmpq(1, 10**9)
    assert check_less("", "", arb((1, -(2**40))), fmpq(1, 2)).verdict == "proved"
    assert run_forward_map("x * exp(2**40)") == ("solve-unverified", 0)
    with pytest.raises(certlm.InputError, match="past the limit"):
        run_forward_map("x * 2**(2**40 + 0.5)")


def test_rejects_flush_to_zero(monkeypatch):
    class Flushed(float):
        def __truediv__(self, other):
            return 0.0

    monkeypatch.setattr(
        "certlm.core.arithmetic.precision.sys", SimpleNamespace(float_info=SimpleNamespace(min=Flushed(1e-308)))
    )
    with pytest.raises(certlm.InputError, match="flush-to-zero"):
        run_forward_map("x")


@pytest.mark.parametrize("error", [1e-3, math.nan])
def test_wrong_floats_cannot_change_a_result(monkeypatch, error):
    problem = certlm.Problem("exp(x)", x0=[0] * 13, y_delta=list(range(1, 14)), delta=2)
    expected = certlm.solve(problem)
    (node,) = (node for node in sort_topologically([problem.instance.forward]) if hasattr(node, "function"))
    monkeypatch.setattr(node, "function", node.function._replace(on_floats=lambda u: np.exp(u) + error))
    actual = certlm.solve(problem)
    assert (actual.status, actual.index) == (expected.status, expected.index) and expected.status == "discrepancy"
    assert all(a.overlaps(b) for a, b in zip(actual.x.balls, expected.x.balls, strict=True))


def test_the_core_uses_no_routine_without_a_guarantee():
    package = Path(certlm.__file__).parent
    directories = [package / "core", Path(certlm_lemmas.__file__).parent]
    assert all(any(directory.rglob("*.py")) for directory in directories)
    banned = {"approx", "chop", "eig", "arb_series", "mpmath", "iv"}
    for path in (path for directory in directories for path in directory.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            identifiers = [getattr(node, field, None) for field in ("id", "attr", "name", "module", "value")]
            assert banned.isdisjoint(identifier for identifier in identifiers if isinstance(identifier, str)), (
                f"{path}:{node.lineno}"
            )
            if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "arb":  # it would replace a radius
                assert not any(isinstance(radius, ast.Tuple) for radius in node.args[1:]), f"{path}:{node.lineno}"


def test_a_scalar_is_added_to_every_entry_of_a_matrix():
    problem = certlm.Problem("(A + 1) @ x", constants={"A": [[1, 0], [0, 1]]}, **LINE | {"y_delta": [4, 5]})
    assert certlm.solve(problem).residual.upper == 0


def test_an_inflated_radius_does_not_widen_a_claim():
    with use_precision(64):
        claim = arb(-1), arb(1)
        assert check_interval_claim(arb(1), claim) == "proved"
        assert check_interval_claim(arb(1 + 2**-40), claim) == "refuted"
        assert check_interval_claim(arb(0, 1), claim) == "undecided"


def test_a_product_that_overflows_in_floats_changes_nothing():
    matrix = np.array([[3.0, 1.0], [1.0, 2.0]])
    large = {"y_delta": [3 * 2**1020, 4 * 2**1020], "delta": Fraction(2**1020, 100)}
    small = run_forward_map(lambda x: matrix @ x)
    assert small[0] == "discrepancy" and run_forward_map(lambda x: (2.0**1020 * matrix) @ x, **large) == small


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="names its rounding modes")
@pytest.mark.parametrize("mode", [0x400, 0x800, 0xC00], ids=["down", "up", "towards zero"])
def test_a_rounding_mode_left_by_another_library_cannot_change_a_result(mode):
    problem, libm = certlm.Problem("exp(x)", x0=[0] * 13, y_delta=list(range(1, 14)), delta=2), ctypes.CDLL("libm.so.6")
    expected = certlm.solve(problem)
    assert libm.fesetround(mode) == 0
    try:
        actual = certlm.solve(problem)
    finally:
        libm.fesetround(0)
    assert (actual.status, actual.index) == (expected.status, expected.index)
    assert all(a.overlaps(b) for a, b in zip(actual.x.balls, expected.x.balls, strict=True))

import operator
import random
from fractions import Fraction

import mpmath
import pytest
from flint import arb, ctx, fmpq

from certlm_lemmas import Verdict, combine
from certlm_lemmas.numbers import Absent, Surd, power, reciprocal, simplify_number, sqrt, square, to_ball
from certlm_lemmas.verdict import check_equal, check_less, check_less_equal

NOT_FINITE = [arb.nan(), arb.pos_inf(), arb.neg_inf(), arb(0, "inf")]


def to_mpf(value):
    return mpmath.mpf(int(value.p)) / int(value.q)


def generate_root(rng):
    """A signed root, with its radicand as a Fraction of the same sign. Few radicands, so that ties are common."""
    signed = rng.choice([-1, 1]) * rng.choice([1, 2, 3]) * Fraction(rng.randint(0, 4), rng.randint(1, 3)) ** 2
    root = sqrt(fmpq(abs(signed.numerator), signed.denominator))
    return (root if signed >= 0 else -root), signed


def compute_reference_root(signed):
    return mpmath.sign(signed.numerator) * mpmath.sqrt(mpmath.mpf(abs(signed.numerator)) / signed.denominator)


@pytest.mark.parametrize("precision", [8, 64])
@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_surd_arithmetic_encloses_reference(operation, precision):
    rng = random.Random(1)
    with ctx.workprec(precision), mpmath.workprec(400):
        for _ in range(400):
            (a, a_signed), (b, b_signed) = generate_root(rng), generate_root(rng)
            if operation is operator.truediv and b_signed == 0:
                continue
            result = operation(a, b)
            expected = operation(compute_reference_root(a_signed), compute_reference_root(b_signed))
            midpoint, radius = to_mpf(to_ball(result).mid().fmpq()), to_mpf(to_ball(result).rad().fmpq())
            assert abs(midpoint - expected) <= radius + mpmath.mpf(2) ** -380
            assert radius < 2.0 ** (8 - precision)
            assert operation in (operator.add, operator.sub) or not isinstance(result, arb)


@pytest.mark.parametrize("precision", [2, 6, 64])
@pytest.mark.parametrize(
    ("compare", "reference_compare"),
    [(check_less, operator.lt), (check_less_equal, operator.le), (check_equal, operator.eq)],
)
def test_comparisons_agree_with_fractions(compare, reference_compare, precision):
    rng = random.Random(2)
    with ctx.workprec(precision):
        for _ in range(600):
            (a, a_signed), (b, b_signed) = generate_root(rng), generate_root(rng)
            expected = Verdict.PROVED if reference_compare(a_signed, b_signed) else Verdict.REFUTED
            assert compare("", "", a, b, "H").verdict is expected
            may_be_undecided = precision < 64 or a_signed == b_signed
            on_balls = compare("", "", to_ball(a), to_ball(b), "H").verdict
            assert on_balls is expected or (may_be_undecided and on_balls is Verdict.UNDECIDED)


def test_sums_of_like_surds_are_exact():
    assert sqrt(fmpq(2)) + sqrt(fmpq(8)) == Surd(fmpq(18))
    assert sqrt(fmpq(2)) - sqrt(fmpq(2)) == 0
    assert isinstance(1 + sqrt(fmpq(2)), arb)


def test_point_balls_are_exact_within_magnitude_limit():
    assert check_equal("", "", square(sqrt(arb(2))), 2).verdict is Verdict.PROVED
    assert check_less("", "", fmpq(1, 2) - fmpq(1, 3**200), arb(0.5)).verdict is Verdict.PROVED
    huge_ball = arb((1, 2**40))
    assert simplify_number(huge_ball) is huge_ball
    assert check_less_equal("", "", huge_ball, 1).verdict is Verdict.REFUTED


def test_sqrt_and_square_of_wide_balls_are_finite():
    assert sqrt(arb(0, 4)).is_finite()
    assert sqrt(arb(0, 4)).contains(arb(1, "0.99"))
    assert sqrt(arb(0, 4)).contains(2)
    assert square(arb(1, 0.9)) > 0
    assert square(arb(1, 0.9)).contains(arb("1.81 +/- 1.79"))
    assert square(arb(0, 1)).is_finite()


def test_undefined_values_are_not_finite():
    assert not any(x.is_finite() for x in [sqrt(fmpq(-1)), sqrt(arb(-3, 1)), sqrt(arb.nan()), reciprocal(arb(0))])


def test_large_power_is_converted_to_ball():
    assert power(fmpq(2, 3), 3) == fmpq(8, 27)
    assert power(fmpq(2, 3), 10**9).rel_accuracy_bits() > 10


@pytest.mark.parametrize("non_finite", NOT_FINITE, ids=str)
@pytest.mark.parametrize("compare", [check_less, check_less_equal, check_equal])
def test_non_finite_balls_are_undecided(compare, non_finite):
    for left, right in [(non_finite, 1), (1, non_finite), (non_finite, non_finite)]:
        link = compare("", "", left, right, "G")
        assert link.verdict is link.resolve_undecided(Verdict.PROVED, "").verdict is Verdict.UNDECIDED


def test_only_narrow_identities_and_general_links_are_consistent():
    narrow, wide = arb(1, 1e-12), arb(1, 0.1)
    assert (
        check_equal("", "", narrow, 1).verdict is check_less_equal("", "", narrow, 1, "G").verdict is Verdict.CONSISTENT
    )
    assert check_equal("", "", wide, 1).verdict is check_less_equal("", "", narrow, 1).verdict is Verdict.UNDECIDED


def test_violated_link_has_negative_margin():
    assert [compare("", "", 3, 1).margin for compare in (check_less, check_less_equal, check_equal)] == [-2, -2, -2]
    assert [compare("", "", 1, 3).margin for compare in (check_less, check_less_equal, check_equal)] == [2, 2, -2]


def test_absent_input_is_named():
    link = check_less("", "", 1, arb(2) - sqrt(fmpq(2)) * reciprocal(Absent("c")))
    assert (link.verdict, link.how, link.margin) == (Verdict.NOT_APPLICABLE, "needs c", None)


def test_combine_returns_weakest_verdict():
    order = [Verdict(v) for v in ["refuted", "undecided", "not-applicable", "conditional", "assumed", "proved"]]
    assert [combine(reversed(order[i:])) for i in range(6)] == order
    assert combine([Verdict.PROVED, Verdict.CONSISTENT]) is Verdict.UNDECIDED
    assert combine([]) is Verdict.NOT_APPLICABLE

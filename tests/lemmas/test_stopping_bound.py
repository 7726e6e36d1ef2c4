import mpmath
import pytest
from flint import arb, ctx, fmpq

from certlm_lemmas import Verdict
from certlm_lemmas.stopping_bound import check_run, check_start_conditions, check_step, compute_bound
from tests.lemmas.dense import (
    create_base_constants,
    create_base_step,
    get_link,
    get_names_with_verdict,
    to_exact,
    to_inexact_ball,
)

PROVED, REFUTED, UNDECIDED = Verdict.PROVED, Verdict.REFUTED, Verdict.UNDECIDED
ONE = fmpq(1)


def create_residuals(steps, ratio="1/2", start=1, convert=to_exact):
    return [convert(fmpq(start) * fmpq(ratio) ** n) for n in range(steps + 1)]


@pytest.mark.parametrize("convert", [to_exact, to_inexact_ball])
def test_base_run_is_proved(convert):
    check = check_run(create_residuals(18, convert=convert), True, convert(1), create_base_constants())
    assert {x.verdict for x in check.premises + check.links + check.conclusions} == {PROVED}
    assert check.conclusions[0].left == 18


@pytest.mark.parametrize("precision", [12, 100])
def test_bound_encloses_reference(precision):
    with mpmath.workdps(60):
        reference = str(1 + mpmath.log(400_000) / mpmath.log(mpmath.mpf(33) / 17))
    with ctx.workprec(precision):
        enclosure = compute_bound(create_base_constants(), ONE)
    with ctx.workprec(300):
        assert enclosure.contains(arb(reference))
    assert enclosure.rad() < 2.0 ** (10 - precision)


def test_low_precision_is_undecided():
    with ctx.workprec(3):
        check = check_run(
            create_residuals(18, convert=to_inexact_ball), True, to_inexact_ball(1), create_base_constants()
        )
    assert check.conclusion_verdict is UNDECIDED


def test_slow_convergence_refutes_bound():
    check = check_run(create_residuals(34, "9/16"), True, ONE, create_base_constants(delta="1/1000000000"))
    assert get_names_with_verdict(REFUTED, check.links) == {"T10b", "T13"}
    assert (check.premises_verdict, check.conclusion_verdict) == (PROVED, REFUTED)
    assert abs(check.conclusions[0].right - 30.86) < 0.01


@pytest.mark.parametrize(("steps", "verdict"), [(19, Verdict.NOT_APPLICABLE), (20, REFUTED)])
@pytest.mark.parametrize("stopped", [False, True])
def test_unfinished_run_refutes_only_after_exceeding_bound(steps, verdict, stopped):
    assert (
        check_run(create_residuals(steps, "9/10"), stopped, ONE, create_base_constants()).conclusion_verdict is verdict
    )


@pytest.mark.parametrize(
    ("residuals", "constants", "premise", "value"),
    [
        (create_residuals(6, start="3/10"), {"c": 1, "e0": "3/10", "tau": 9, "delta": "1/1000"}, "T1d", -36.2),
    ],
)
def test_bound_with_refuted_premise_is_labelled_no_guarantee(residuals, constants, premise, value):
    check = check_run(residuals, True, residuals[0], create_base_constants(**constants))
    assert (get_names_with_verdict(REFUTED, check.premises), check.conclusion_verdict) == ({premise}, REFUTED)
    assert "no guarantee" in check.conclusions[0].statement
    assert abs(check.conclusions[0].right - value) < 0.05


@pytest.mark.parametrize("convert", [to_exact, to_inexact_ball])
@pytest.mark.parametrize(("start", "steps", "expected"), [(1, 0, 1), (1000, 7, 7.943)])
def test_bound_of_t10_applies_past_delta_0(convert, start, steps, expected):
    check = check_run(
        create_residuals(steps, start=start, convert=convert),
        True,
        convert(start),
        create_base_constants(delta=2, M=1000),
    )
    assert (check.premises_verdict, check.conclusion_verdict) == (PROVED, PROVED)
    assert not get_names_with_verdict(REFUTED, check.links)
    assert abs(arb(check.conclusions[0].right) - expected) < 0.001


def test_slow_run_refutes_bound_past_delta_0():
    check = check_run(create_residuals(44, "9/10", start=1000), True, fmpq(1000), create_base_constants(delta=2))
    assert (check.premises_verdict, check.conclusion_verdict) == (PROVED, REFUTED)


@pytest.mark.parametrize("constants", [{"c": "1/4"}, {"c": 1}, {"c": 2}, {"delta": 0}])
def test_undefined_bound_is_not_applicable(constants):
    check = check_run(create_residuals(18), True, ONE, create_base_constants(**constants))
    assert (check.premises_verdict, check.conclusion_verdict) == (REFUTED, Verdict.NOT_APPLICABLE)
    assert compute_bound(create_base_constants(**constants), ONE) is None


@pytest.mark.parametrize(
    ("constants", "failing"),
    [
        ({"c": 0}, set()),
        ({"tau": 2, "c": 0}, {"T1a", "T1c"}),
        ({"radius": 1}, {"T1b"}),
        ({"c": 1, "e0": "1/8", "sigma": "3/5", "tau": "7/4"}, {"T1c"}),
    ],
)
def test_start_conditions_are_strict(constants, failing):
    links = check_start_conditions(create_base_constants(**constants))
    assert get_names_with_verdict(REFUTED, links) == failing
    assert len(get_names_with_verdict(PROVED, links)) == 4 - len(failing)


@pytest.mark.parametrize(("convert", "verdict"), [(to_exact, PROVED), (to_inexact_ball, UNDECIDED)])
def test_ties_require_exact_arithmetic(convert, verdict):
    constants = create_base_constants(sigma="3/5", tau=3, delta="81/3125")
    at_threshold = check_run(create_residuals(5, "3/5", convert=convert), True, ONE, constants)
    assert get_link(at_threshold, "T12").verdict is at_threshold.conclusion_verdict is verdict
    at_bound = check_run([ONE, ONE, ONE, fmpq(0)], True, convert(1), create_base_constants(c=0, delta="1/10"))
    assert at_bound.conclusion_verdict is verdict


def test_declared_e0_makes_bound_conditional():
    constants = create_base_constants(e0_is_bound=True)
    check = check_run(create_residuals(18), True, None, constants)
    assert (check.premises_verdict, check.conclusion_verdict) == (Verdict.ASSUMED, Verdict.CONDITIONAL)
    assert get_link(check, "T9b").right == 2 + constants.delta


@pytest.mark.parametrize(
    ("residuals", "misfit", "constants"),
    [(create_residuals(18), None, {}), (create_residuals(18), ONE, {"c": None}), ([], ONE, {})],
)
def test_missing_inputs_are_not_applicable(residuals, misfit, constants):
    check = check_run(residuals, bool(residuals), misfit, create_base_constants(**constants))
    assert check.conclusion_verdict is Verdict.NOT_APPLICABLE


def test_run_links_are_refutable():
    check = check_run([fmpq(20), ONE, ONE], True, ONE, create_base_constants(delta=2, M="1/10"))
    assert {"T9a", "T10a", "T11"} <= get_names_with_verdict(REFUTED, check.links)


@pytest.mark.parametrize("non_finite", [arb.nan(), arb.pos_inf(), arb.neg_inf(), arb(0, "inf")], ids=str)
def test_non_finite_balls_are_undecided(non_finite):
    assert check_run([ONE, non_finite], True, ONE, create_base_constants()).conclusion_verdict is UNDECIDED
    assert (
        get_link(check_run(create_residuals(18), True, non_finite, create_base_constants()), "T9a").verdict is UNDECIDED
    )
    assert (
        check_run(create_residuals(18), True, ONE, create_base_constants(c=non_finite)).conclusion_verdict is UNDECIDED
    )


@pytest.mark.parametrize(("steps", "verdict"), [(1, PROVED), (2, UNDECIDED)])
def test_only_first_residual_satisfies_decay_by_construction(steps, verdict):
    check = check_run(create_residuals(steps, convert=to_inexact_ball), False, ONE, create_base_constants(c=0))
    assert get_link(check, "T10b").verdict is verdict


@pytest.mark.parametrize(("shift", "verdict"), [(-1, PROVED), (1, REFUTED)])
def test_near_tie_with_bound_is_decided_exactly(shift, verdict):
    constants = create_base_constants(c=0, delta=fmpq(1, 10) + fmpq(shift, 10**50))
    assert check_run([ONE, ONE, ONE, fmpq(0)], True, ONE, constants).conclusion_verdict is verdict


def test_logarithm_free_form_requires_contraction():
    """q = 2 and B is just below 1, but K q > tau delta q."""
    constants = create_base_constants(c="1/2", delta=fmpq(2, 5) - fmpq(1, 10**50))
    assert check_run([fmpq(9), fmpq(0)], True, ONE, constants).conclusion_verdict is UNDECIDED


def test_undecided_stop_after_bound_refutes_bound():
    residuals = [*create_residuals(25, "9/10"), arb(5e-6, 1e-6)]
    assert check_run(residuals, False, ONE, create_base_constants()).conclusion_verdict is REFUTED


@pytest.mark.parametrize(("e0", "expected"), [(1, PROVED), ("1/4", UNDECIDED)])
def test_tied_ratio_follows_from_c_run_only_for_a_step_within_e0(e0, expected):
    step = create_base_step(to_inexact_ball, certified=True)  # H = 1/2
    check = check_step(step, create_base_constants(c=0, e0=e0, from_run=frozenset("c")))
    assert [get_link(check, name).verdict for name in ("T7a", "T7b", "T8")] == [PROVED, PROVED, expected]


def test_bound_for_a_large_delta_uses_the_largest_initial_residual():
    """With q = 1/2 and tau delta = 10, K = 38 + 2 gives B = 3."""
    constants = create_base_constants(c=0, delta=2)
    assert abs(compute_bound(constants, fmpq(38)) - 3) < 1e-9
    assert compute_bound(constants, arb(8, 2)).contains(1 + arb("1.2").log() / arb(2).log())


@pytest.mark.parametrize("origin", [{"from_run": frozenset("c")}, {"c_is_bound": True}])
@pytest.mark.parametrize(("c", "has_bound"), [("1/5", True), ("2/5", False)])
def test_undeclared_c_gives_a_bound_only_if_q_is_below_one(origin, c, has_bound):
    (conclusion,) = check_run(create_residuals(18), True, ONE, create_base_constants(c=c, **origin)).conclusions
    assert (conclusion.right is not None) == has_bound

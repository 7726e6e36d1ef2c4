from dataclasses import replace

import pytest
from flint import arb, ctx, fmpq

from certlm_lemmas import Constants, Verdict, alpha_bound, fejer_decrease, forcing_existence, range_bound
from certlm_lemmas.stopping_bound import check_step
from tests.lemmas.dense import (
    CHECKERS,
    DenseVector,
    create_base_constants,
    create_base_step,
    create_step,
    create_weighted_constants,
    create_weighted_step,
    get_link,
    get_names_with_verdict,
    to_exact,
    to_inexact_ball,
)

PROVED, REFUTED, UNDECIDED = Verdict.PROVED, Verdict.REFUTED, Verdict.UNDECIDED
parametrize_checkers = pytest.mark.parametrize("checker", CHECKERS, ids=lambda checker: checker.__module__)
parametrize_arithmetics = pytest.mark.parametrize("convert", [to_exact, to_inexact_ball])


def get_refuted_links(step, constants):
    return get_names_with_verdict(REFUTED, [item for checker in CHECKERS for item in checker(step, constants).links])


@parametrize_checkers
@parametrize_arithmetics
def test_valid_step_is_proved(checker, convert):
    check = checker(create_weighted_step(convert, certified=convert is to_inexact_ball), create_weighted_constants())
    assert check.premises_verdict is check.conclusion_verdict is PROVED
    assert all(x.verdict is PROVED or (x.kind == "I" and x.verdict is Verdict.CONSISTENT) for x in check.links)


@parametrize_checkers
def test_low_precision_never_refutes_valid_step(checker):
    conclusions = set()
    for precision in range(2, 40):
        with ctx.workprec(precision):
            check = checker(create_weighted_step(to_inexact_ball, certified=True), create_weighted_constants())
        assert not get_names_with_verdict(REFUTED, check.premises + check.links + check.conclusions)
        conclusions.add(check.conclusion_verdict)
    assert conclusions == {UNDECIDED, PROVED}


def test_uncertified_ball_step_has_undecided_premises():
    step, constants = create_weighted_step(to_inexact_ball), create_weighted_constants()
    check = fejer_decrease.check(step, constants)
    assert (check.premises_verdict, check.conclusion_verdict) == (UNDECIDED, PROVED)
    assert forcing_existence.check(step, constants).conclusion_verdict is UNDECIDED


def test_lemmas_share_four_operator_calls():
    step = create_weighted_step()
    get_refuted_links(step, create_weighted_constants())
    assert step.T.calls == {"apply": 3, "adjoint": 1}


@parametrize_checkers
@pytest.mark.parametrize("non_finite", [arb.nan(), arb.pos_inf(), arb(0, "inf")], ids=str)
def test_non_finite_balls_are_undecided(checker, non_finite):
    step = create_base_step(to_inexact_ball, r=non_finite, alpha=non_finite, certified=True, first=True)
    for c in ["1/100", 0]:
        check = checker(step, create_base_constants(c=c))
        assert check.premises_verdict is check.conclusion_verdict is UNDECIDED


@pytest.mark.parametrize(("convert", "verdict"), [(to_exact, PROVED), (to_inexact_ball, UNDECIDED)])
def test_ties_require_exact_arithmetic(convert, verdict):
    fejer = create_step(1, convert, r=1, alpha=1, h="1/2", e="-3/4", certified=True)
    check = fejer_decrease.check(fejer, Constants(fmpq(1, 2), gamma=fmpq(2)))
    assert check.premises_verdict is check.conclusion_verdict is verdict
    assert arb(get_link(check, "F6").left).contains(0.5)
    assert alpha_bound.check(create_base_step(convert), create_base_constants()).conclusion_verdict is verdict
    on_the_bound = create_step(1, convert, r=5, e=-4, noise=1)
    assert range_bound.check(on_the_bound, create_base_constants(c=0, delta=1)).conclusion_verdict is verdict


def test_ties_between_irrational_norms_are_decided():
    step = create_step([[1, 0], [0, 1]], r=[1, 1], alpha=1, h=["1/2", "1/2"], e=["-3/4", "-3/4"], norm_bound=PROVED)
    for checker in (fejer_decrease.check, alpha_bound.check):
        check = checker(step, create_base_constants(gamma=2))
        assert {x.verdict for x in check.premises + check.links} == {PROVED}


@pytest.mark.parametrize(
    ("first", "e0_is_bound", "e0", "verdict"),
    [(True, False, 1, PROVED), (False, False, 1, UNDECIDED), (True, True, 1, UNDECIDED), (True, False, "1/2", REFUTED)],
)
def test_first_error_equals_e0_by_construction(first, e0_is_bound, e0, verdict):
    check = range_bound.check(
        create_base_step(to_inexact_ball, first=first), create_base_constants(e0=e0, e0_is_bound=e0_is_bound)
    )
    assert check.premises_verdict is verdict


@pytest.mark.parametrize(
    ("changes", "constants", "verdict"),
    [
        ({}, {}, PROVED),
        ({}, {"cone": Verdict.ASSUMED}, Verdict.ASSUMED),
        ({}, {"cone": REFUTED}, UNDECIDED),
        ({}, {"radius": "1/8"}, UNDECIDED),
        ({"certified": False}, {}, UNDECIDED),
        ({"r_next": "-3/5"}, {}, REFUTED),
    ],
)
def test_affine_residual_ratio_is_inferred_only_from_premises(changes, constants, verdict):
    step = create_base_step(to_inexact_ball, **{"certified": True, "first": True, **changes})
    assert check_step(step, create_base_constants(c=0, **constants)).conclusion_verdict is verdict


NOISY = {"r": 1, "e": 0, "noise": 1, "h": "1/2", "r_next": "1/2"}
SMALL_TAU = {"r": "5/4", "e": "-1/4", "noise": 1, "h": "5/8", "r_next": "5/8"}
SQUARE = {"rows": 2, "alpha": 4, "h": "-1/4", "r_next": "-9/16", "first": True}  # E = e0 is a tie for balls
# For each violated hypothesis: the step, the constants, the refuted links and the refuted lemmas.
VIOLATED_HYPOTHESES = {
    "noise": (NOISY, {"delta": "1/100", "e0": 0}, "R3 R7 F6 T3a", [range_bound.check, fejer_decrease.check]),
    "R > tau delta": (NOISY, {"delta": 1, "e0": 0}, "R7", [range_bound.check]),
    "tau sigma > 1": (SMALL_TAU, {"delta": 1, "tau": "9/8", "e0": "1/4"}, "T3a", []),
    "cone": (SQUARE, {"M": 10}, "R4 R6 R7 T5a T7b T8", [range_bound.check]),
    "norm": ({"rows": 2, "r": -2, "alpha": 4, "r_next": -1}, {}, "A2b A3", [alpha_bound.check]),
    "radius": ({}, {"radius": "1/8"}, "T2b", []),
    "r nonzero": ({"r": 0, "h": 0, "alpha": 2}, {}, "A3", [alpha_bound.check]),
    "range condition": (NOISY, {"gamma": 2}, "F6 F7", [fejer_decrease.check]),
    "alpha large": ({"alpha": 9, "h": "-1/10", "r_next": "-9/10"}, {}, "E6 A3 T7b T8", [alpha_bound.check, check_step]),
    "alpha small": (
        {"alpha": "1/100", "h": "-100/101", "r_next": "-1/101"},
        {},
        "E6 F5 F6 F7 T7a",
        [fejer_decrease.check, check_step],
    ),
    "minimizer": ({"h": "-3/2", "r_next": "1/2"}, {}, "E1 F1a F1b F6 T3a", [fejer_decrease.check]),
}


@parametrize_arithmetics
@pytest.mark.parametrize("hypothesis", VIOLATED_HYPOTHESES)
def test_violated_hypothesis_refutes_expected_links(hypothesis, convert):
    changes, constants, expected_refuted, checkers = VIOLATED_HYPOTHESES[hypothesis]
    if hypothesis == "r nonzero":  # No ball around 0 shows that r is 0.
        convert = to_exact
    step, constants = create_base_step(convert, **changes), create_base_constants(**constants)
    assert set(expected_refuted.split()) <= get_refuted_links(step, constants)
    for checker in checkers:
        check = checker(step, constants)
        assert check.premises_verdict is check.conclusion_verdict is REFUTED


def test_root_existence_is_refuted_only_by_exclusion_proof():
    constants = Constants(fmpq(4, 5), gamma=fmpq(1))
    step = create_step([1, 0], r=[3, 4], e=-3)
    assert forcing_existence.check(step, constants).conclusion_verdict is Verdict.NOT_APPLICABLE
    check = forcing_existence.check(replace(step, no_root=True), constants)
    assert (get_names_with_verdict(REFUTED, check.premises), check.conclusion_verdict) == ({"gamma"}, REFUTED)
    wrong_candidate = forcing_existence.check(create_base_step(alpha=9, h="-1/10"), create_base_constants())
    assert (wrong_candidate.premises_verdict, wrong_candidate.conclusion_verdict) == (PROVED, UNDECIDED)
    assert get_names_with_verdict(Verdict.NOT_APPLICABLE, wrong_candidate.links) == {"E4", "E5"}


def test_root_bracket_is_refutable():
    assert {"E3", "E4", "E5"} <= get_refuted_links(create_base_step(e="1/10"), create_base_constants(M="1/2"))


@parametrize_arithmetics
def test_identities_refute_perturbed_certified_step(convert):
    step = create_weighted_step(convert, h=["1000001/1000000", 2], certified=True)
    assert {"E1", "E2", "E6", "F1a", "F1b", "F3", "A1", "T6"} <= get_refuted_links(step, create_weighted_constants())
    assert forcing_existence.check(step, create_weighted_constants()).conclusion_verdict is UNDECIDED


@parametrize_arithmetics
def test_identities_refute_transpose_used_as_adjoint(convert):
    step = create_weighted_step(convert)
    transpose = replace(step.T, x_weights=[1, 1], y_weights=[1, 1]).adjoint
    step.T.adjoint = lambda w: DenseVector(transpose(DenseVector(w.entries, [1, 1])).entries, step.T.x_weights)
    assert {"E1", "F1a", "A1"} <= get_refuted_links(step, create_weighted_constants())


@pytest.mark.parametrize(
    ("squared_norm", "expected_refuted"),
    [
        (lambda v: sum(a * a for a in v.entries), {"F1b", "F2", "T6"}),
        (lambda v: v.dot(v) ** 3, {"R2", "T5b"}),
        (lambda v: v.dot(v) / 10**4, {"F4", "T3b"}),
    ],
    ids=["no weights", "no triangle inequality", "too small"],
)
def test_general_links_refute_invalid_norm(monkeypatch, squared_norm, expected_refuted):
    monkeypatch.setattr(DenseVector, "squared_norm", squared_norm)
    assert expected_refuted <= get_refuted_links(create_weighted_step(r_next=[-3, -2]), create_weighted_constants())


def test_lemmas_independent_of_x_true_are_checked():
    step, constants = replace(create_weighted_step(), e=None, noise=None), create_weighted_constants(e0=None)
    for checker in (forcing_existence.check, alpha_bound.check, check_step):
        assert checker(step, constants).conclusion_verdict is PROVED
    assert [x.name for x in check_step(step, constants).conclusions] == ["T7a", "T7b"]
    for checker in (range_bound.check, fejer_decrease.check):
        check = checker(step, constants)
        assert check.premises_verdict is check.conclusion_verdict is Verdict.NOT_APPLICABLE
        assert check.conclusions[0].how in ("needs x_true", "needs e0")


@parametrize_checkers
def test_state_without_step_is_not_applicable(checker):
    assert checker(create_step(1, r=1), Constants(fmpq(1, 2))).conclusion_verdict is Verdict.NOT_APPLICABLE


@parametrize_checkers
@pytest.mark.parametrize("name", ["sigma", "tau", "delta", "c", "M", "e0", "radius", "gamma"])
def test_zero_values_refute_premise_without_exception(checker, name):
    check = checker(create_base_step(r=0, h=0, e=0, alpha=0), create_base_constants(**{name: 0}))
    assert check.premises_verdict is REFUTED


def test_assumed_hypothesis_affects_only_premises():
    check = range_bound.check(create_weighted_step(), create_weighted_constants(cone=Verdict.ASSUMED))
    assert (check.premises_verdict, check.conclusion_verdict) == (Verdict.ASSUMED, PROVED)

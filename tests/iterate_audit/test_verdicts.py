from fractions import Fraction

import numpy as np
import pytest

import certlm
from benchmarks import nist
from certlm import Verdict, audit_iterates
from tests import reference
from tests.iterate_audit.binary64_runs import load_case, run_binary64, run_exp_case, run_transpose_case
from tests.reference.random_problems import random_problem

PROVED, REFUTED, UNDECIDED, NOT_APPLICABLE = Verdict.PROVED, Verdict.REFUTED, Verdict.UNDECIDED, Verdict.NOT_APPLICABLE
HALVING = {"forward": "x", "x0": [0], "y_delta": [1], "delta": "1/16", "sigma": "1/2", "tau": 2}
EXACT_ITERATES = [0, 0.5, 0.75, 0.875]  # its exact run, which stops on a tie


def audit_halving(iterates, alphas=None, **changes):
    return audit_iterates(certlm.Problem(**HALVING | changes), iterates, alphas)


def get_verdicts(audit):
    return audit.accurate, audit.conclusions, audit.same_index, audit.verdict


@pytest.mark.parametrize("with_alphas", [True, False])
def test_correct_iterates_are_proved(with_alphas):
    iterates, alphas = run_exp_case()
    audit = audit_iterates(load_case("theorem-exp"), iterates, alphas if with_alphas else None, fraction="1e-9")
    assert get_verdicts(audit) == (PROVED,) * 4
    assert (audit.index, audit.run.index, audit.parts_at, len(audit.steps)) == (17, 17, None, 17)
    assert [lemma.conclusion for lemma in audit.lemmas.values()] == [PROVED] * 5
    assert all((step.alpha_distance is not None) == with_alphas for step in audit.steps)
    assert "<table>" in audit._repr_html_()


@pytest.mark.parametrize("name", ["theorem-growth-graded", "autoconvolution", "tie-alpha", "near-tie-above"])
def test_rounded_exact_iterates_are_proved(name):
    run = certlm.solve(load_case(name))
    assert audit_iterates(load_case(name), [*(step.x for step in run.steps), run.x]).verdict is PROVED


def test_rounding_does_not_refute_a_run_on_a_linear_map():
    A = np.array([[1, 0.3], [0.2, 0.7]])
    y = A @ [0.1, 0.2]
    problem = certlm.Problem(lambda x: A @ x, x0=[0, 0], y_delta=y, x_true=[0.1, 0.2], delta="1e-6", sigma=0.5, tau=5)
    audit = audit_iterates(problem, *run_binary64(lambda x: A @ x, lambda x: A, [0, 0], y, 0.5, 5e-6))
    assert (audit.verdict, audit.lemmas["stopping_bound"].conclusion) == (PROVED, NOT_APPLICABLE)


def test_accurate_steps_can_have_wrong_index_on_cubic():
    iterates = [x := 5.0]
    while abs(r := -3 - (x * x * x - 3 * x)) > 5e-6:  # only + - * /, so every platform rounds alike
        iterates.append(x := x + 0.5 * r / (3 * x * x - 3))
    problem = certlm.Problem("x**3 - 3*x", x0=[5], y_delta=[-3], delta="1e-6", sigma="0.5", tau=5)
    audit = audit_iterates(problem, iterates)
    assert get_verdicts(audit) == (PROVED, PROVED, REFUTED, REFUTED)
    assert (audit.index, audit.run.index) == (127, 72)
    assert max(step.relative_distance.upper for step in audit.steps) < 1e-9

    exact = reference.compute_converged_orbit(
        {**HALVING, "forward": "x**3 - 3*x", "x0": [5], "y_delta": [-3], "delta": "2.5e-6"} | {"max_steps": 99}
    )
    diverged_indices = [
        n for n in range(1, 73) if abs(iterates[n] - exact.states[n][0]) > abs(exact.steps[n - 1][0]) / 100
    ]
    assert audit.parts_at == diverged_indices[0]


@pytest.mark.skipif(
    not nist.get_data_directory().is_dir(), reason="NIST's data is missing; set CERTLM_NIST to its directory"
)
def test_accurate_steps_diverge_from_exact_run_on_mgh10():
    data = nist.read_dataset("MGH10", 2)
    t, y = np.array(data.predictors[0], float), np.array(data.response, float)

    def forward(x):
        return x[0] * np.exp(x[1] / (t + x[2]))

    def jacobian(x):
        return (
            np.column_stack([np.full_like(t, 1 / x[0]), 1 / (t + x[2]), -x[1] / (t + x[2]) ** 2]) * forward(x)[:, None]
        )

    iterates, alphas = run_binary64(
        forward, jacobian, data.x0, y, 0.7, 1.5 * float(data.residual_sum_of_squares) ** 0.5
    )
    problem = certlm.Problem(**nist.build_problem_arguments("MGH10", 2), sigma="0.7", tau="1.5")
    audit = audit_iterates(problem, iterates, alphas)
    assert max(step.relative_distance.upper for step in audit.steps) < 1e-5
    assert (audit.accurate, audit.index, audit.run.index) == (PROVED, len(iterates) - 1, 132)
    assert 40 < audit.parts_at < 80
    # The binary64 index changes with the BLAS and with exp, and could be right by chance.
    assert audit.same_index is (PROVED if audit.index == 132 else REFUTED)


def test_transpose_satisfies_forcing_rule_but_is_refuted():
    audit = audit_iterates(load_case("weighted-adjoint"), *run_transpose_case())
    assert (audit.accurate, audit.same_index, audit.verdict, audit.parts_at) == (REFUTED, PROVED, REFUTED, 1)
    for step in audit.steps:
        assert abs(step.forcing_gap.lower) + abs(step.forcing_gap.upper) < 1e-14
        # (1/2, 1/2) against (4/5, 1/5), in the weights (1, 4); alpha is 2 against 5/4.
        assert float(step.relative_distance) == pytest.approx(0.75)
        assert float(step.alpha_relative_distance) == pytest.approx(0.6)


@pytest.mark.parametrize("seed", range(16))
def test_distances_enclose_reference_values(seed):
    arguments, rng = random_problem(seed) | {"max_steps": 2}, np.random.default_rng(seed)
    exact, model = reference.compute_orbit(arguments, 1024), reference.Model(arguments, 1024)
    perturbed = [x * (1 + 1e-7 * rng.standard_normal(len(x))) for x in exact.states]
    iterates = [[reference.to_fraction(reference.Model(arguments, 64).mp.mpf(entry)) for entry in x] for x in perturbed]
    audit = audit_iterates(certlm.Problem(**arguments), iterates, [3] * exact.index)
    assert len(audit.steps) == exact.index

    def assert_tight_enclosure(enclosure, value):
        value = reference.to_fraction(value)
        assert value in enclosure
        assert enclosure.upper - enclosure.lower <= abs(value) / 10**6

    for n, step in enumerate(audit.steps):
        single_step, next_iterate = (
            reference.compute_orbit(arguments | {"x0": iterates[n], "max_steps": 1}, 1024),
            model.to_vector(iterates[n + 1]),
        )
        assert_tight_enclosure(audit.points[n].residual, single_step.residuals[0])
        assert_tight_enclosure(step.alpha, single_step.alphas[0])
        assert_tight_enclosure(step.alpha_distance, abs(3 - single_step.alphas[0]))
        assert_tight_enclosure(step.distance, distance := model.compute_x_norm(next_iterate - single_step.states[1]))
        assert_tight_enclosure(step.relative_distance, distance / model.compute_x_norm(single_step.steps[0]))
        assert_tight_enclosure(
            audit.drifts[n + 1].distance, drift := model.compute_x_norm(next_iterate - exact.states[n + 1])
        )
        assert_tight_enclosure(audit.drifts[n + 1].relative, drift / model.compute_x_norm(exact.steps[n]))
        image, jacobian = model.evaluate(iterates[n])
        linearized = model.y_delta - image - jacobian @ (next_iterate - single_step.states[0])
        assert_tight_enclosure(step.forcing_ratio, model.compute_y_norm(linearized) / single_step.residuals[0])


def test_discrepancy_tie_is_decided_exactly():
    thirds = [0, Fraction(2, 3), Fraction(8, 9)]
    assert audit_halving(thirds, sigma="1/3", delta="1/18").index == 2
    thirds[2] -= Fraction(1, 10**200)
    assert audit_halving(thirds, sigma="1/3", delta="1/18").index is None


def test_wrong_alpha_refutes_accuracy():
    assert audit_halving(EXACT_ITERATES, [1, 1, 1]).accurate is PROVED
    audit = audit_halving(EXACT_ITERATES, [1, 1.1, 1])
    assert audit.accurate is REFUTED
    assert "first step 1" in str(audit)


def test_reversed_step_refutes_conclusions():
    audit = audit_iterates(load_case("theorem-exp"), [0, -0.1])
    assert [name for name, lemma in audit.lemmas.items() if lemma.conclusion is REFUTED] == [
        "fejer_decrease",
        "stopping_bound",
    ]


def test_false_constant_refutes_conclusion_but_not_accuracy():
    run = certlm.solve(load_case("refuted-norm"))
    audit = audit_iterates(load_case("refuted-norm"), [*(step.x for step in run.steps), run.x])
    assert get_verdicts(audit) == (PROVED, REFUTED, PROVED, REFUTED)
    assert "The steps are accurate, yet a conclusion fails" in str(audit)


@pytest.mark.parametrize(
    ("iterates", "changes", "index", "same_index"),
    [
        (EXACT_ITERATES, {}, 3, PROVED),
        (EXACT_ITERATES[:3], {}, None, UNDECIDED),
        ([0], {}, None, UNDECIDED),
        ([0, 1], {}, 1, REFUTED),
        ([0, 0.5, 0.75, 0.87], {}, None, REFUTED),
        ([0, -2, 0.75, 0.875], {"domain": ["x > -1"]}, None, REFUTED),
        (EXACT_ITERATES, {"max_steps": 2}, 3, UNDECIDED),
        ([0, 0.5, 1], {"max_steps": 2}, 2, REFUTED),
        (EXACT_ITERATES[:3], {"max_steps": 2}, None, NOT_APPLICABLE),
        ([0, 0.5, 0.9], {"domain": ["(x - 0.75)**2 > 0.0001"]}, 2, REFUTED),
    ],
)
def test_same_index_verdict_compares_with_exact_run(iterates, changes, index, same_index):
    audit = audit_halving(iterates, **changes)
    assert (audit.index, audit.same_index) == (index, same_index)
    assert (audit.verdict is PROVED) == (same_index is PROVED)


def test_skips_steps_after_stopping_index_or_outside_domain():
    audit = audit_halving([*EXACT_ITERATES, 1, 7, -3])
    assert (audit.verdict, len(audit.steps), len(audit.points)) == (PROVED, 3, 7)
    audit = audit_halving([0, -1, 0.5], domain=["x > -1"])
    assert (len(audit.steps), audit.points[1].passes, audit.verdict) == (1, NOT_APPLICABLE, REFUTED)
    assert "outside the domain" in str(audit)


def test_step_without_forcing_root_is_refuted():
    audit = audit_halving([0, 1], forward="x**2")
    assert (audit.steps[0].has_exact_step, audit.steps[0].distance, audit.accurate) == (REFUTED, None, REFUTED)


def test_undecided_step_prevents_proved_conclusions():
    audit = audit_iterates(load_case("theorem-exp"), [0, -1e300, 0.1])
    assert [step.has_exact_step for step in audit.steps] == [PROVED, UNDECIDED]
    assert PROVED not in [lemma.conclusion for lemma in audit.lemmas.values()]
    assert "is at most" not in str(audit)


def test_step_selection_is_at_most_conditional():
    iterates, _ = run_exp_case()
    iterates[5] += 0.002
    assert audit_iterates(load_case("theorem-exp"), iterates, steps=slice(0, 4)).verdict is Verdict.CONDITIONAL
    audit = audit_iterates(load_case("theorem-exp"), iterates, steps=4)
    assert (audit.verdict, [step.index for step in audit.steps]) == (REFUTED, [4])
    assert "F6" in str(audit)


@pytest.mark.parametrize("limit", [{"time_limit": 1e-9}, *({"max_precision": bits} for bits in (2, 8, 20, 40))])
def test_low_precision_or_timeout_is_undecided(limit):
    audit = audit_iterates(load_case("theorem-exp"), *run_exp_case(), **limit)
    assert get_verdicts(audit) == (UNDECIDED,) * 4
    assert audit.index in (None, 17)
    assert "Not proved" in str(audit)

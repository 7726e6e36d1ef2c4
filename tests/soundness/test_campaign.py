from collections import Counter
from dataclasses import replace

import pytest
from flint import arb

import certlm
from certlm.results.run import Run
from tests.reference import Model, compute_converged_orbit
from tests.soundness.campaign import FIRST_MATRIX_SEED, FIRST_SPECIAL_SEED, check_run, check_seed
from tests.soundness.conclusions import check_conclusions
from tests.soundness.run_constants import check_refutations, check_run_constants

DECAY = {"forward": "exp(x)", "x0": [0], "x_true": ["0.02"], "y_delta": ["1.0202"], "delta": "1e-4", "sigma": "0.5"}
DECAY |= {"tau": 4, "radius": "0.1", "max_steps": 20}


def test_first_seeds_match_reference():
    counts = sum(map(check_seed, range(50)), Counter())
    for status in set(certlm.Status) - {certlm.Status.SOLVE_UNVERIFIED}:
        assert counts[f"default settings: {status}"] and counts[f"2 to 99 bits: {status}"]
    assert counts["2 to 99 bits: steps compared"] > 200
    assert counts["conclusions proved"] > 1000 and counts["conclusions refuted"] > 10
    assert counts["default settings: run constants compared"] > 300
    assert counts["2 to 99 bits: run constants compared"] > 300
    assert all(counts[f"refutations confirmed: {name}"] for name in ("cone", "derivative_bound", "start", "c_lower"))


@pytest.mark.parametrize("first_seed", [FIRST_SPECIAL_SEED, FIRST_MATRIX_SEED])
def test_special_and_matrix_seeds_match_reference(first_seed):
    counts = sum(map(check_seed, range(first_seed, first_seed + 6)), Counter())
    assert counts["default settings: steps compared"] > 10 and counts["2 to 99 bits: steps compared"] > 10


def test_higher_max_precision_decides_divergent_run():
    counts = check_seed(1691)  # alpha falls to 1e-12429 in nine steps
    assert counts["default settings: solve-unverified"] == counts["raised precision limit: budget-exhausted"] == 1


@pytest.mark.parametrize("field", ["alpha", "residual", "length"])
def test_campaign_detects_dropped_radius(field):
    outcome = certlm.solve(certlm.Problem(**DECAY)).outcome
    steps = [replace(step, **{field: getattr(step, field).mid()}, error=arb(0)) for step in outcome.steps]
    with pytest.raises(AssertionError, match="is missed"):
        check_run(Run(replace(outcome, steps=steps), None), Model(DECAY, 512), compute_converged_orbit(DECAY), 0.5)


def test_campaign_detects_wrong_index_and_verdict():
    verification, other = certlm.verify(certlm.Problem(**DECAY)), DECAY | {"sigma": "0.4"}
    with pytest.raises(AssertionError, match="is false"):
        check_run(verification.run, Model(other, 512), compute_converged_orbit(other), 0.5)
    assert check_conclusions(verification, Model(DECAY, 512), compute_converged_orbit(DECAY))
    with pytest.raises(AssertionError, match="R7"):
        check_conclusions(verification, Model(DECAY | {"x_true": [1]}, 512), compute_converged_orbit(DECAY))


def test_campaign_detects_wrong_run_constant():
    verification, other = certlm.verify(certlm.Problem(**DECAY)), DECAY | {"x_true": ["0.020000001"]}
    assert check_run_constants(verification, Model(DECAY, 512), compute_converged_orbit(DECAY))
    with pytest.raises(AssertionError, match="gamma_run misses"):
        check_run_constants(verification, Model(other, 512), compute_converged_orbit(DECAY))


@pytest.mark.parametrize(
    ("name", "false_values"),
    [
        ("noise", {"delta": "1e-7"}),
        ("domain", {"domain": ["x > -0.1"]}),
        ("derivative_bound", {"M": "1.1"}),
        ("cone", {"c": "0.1"}),
        ("start", {"tau": "2.001"}),
    ],
)
def test_campaign_detects_false_refutation(name, false_values):
    arguments = DECAY | {"M": 2, "c": 1}
    verification = certlm.verify(certlm.Problem(**arguments | false_values))
    assert name in check_refutations(verification, Model(arguments | false_values, 512))
    with pytest.raises(AssertionError, match=f"refutation of {name}"):
        check_refutations(verification, Model(arguments, 512))

"""Baselines written by a release that decided less."""

import json

import pytest

import certlm
from certlm.regression.diff import Effect

# The noise exceeds delta, so the verdict is refuted. The lemmas use the constants of the run.
UNDERSTATED_NOISE = {"forward": "x + x**3", "x0": 1, "x_true": 0, "y_delta": "0.02", "delta": "0.01", "name": "p"}


def regress_edited_baseline(directory, changes, checker_version, margins=None, **options):
    problem, path = certlm.Problem(**UNDERSTATED_NOISE), directory / "baseline.json"
    certlm.regress(problem, path, update=True)
    document = json.loads(path.read_text())
    record = document["problems"]["p"]
    record |= changes | {"checker_version": checker_version}
    record["lemmas"]["fejer_decrease"]["margins"] |= margins or {}
    path.write_text(json.dumps(document))
    return certlm.regress(problem, path, **options)


@pytest.mark.parametrize(
    ("stored_verdict", "checker_version", "expected_effect"),
    [
        ("undecided", 1, Effect.NEWLY_DECIDED),
        ("not-applicable", 1, Effect.NEWLY_DECIDED),
        ("undecided", 2, Effect.WORSE),
        ("conditional", 1, Effect.WORSE),
        ("proved", 1, Effect.WORSE),
    ],
)
def test_refutation_passes_only_if_older_release_left_it_undecided(
    tmp_path, stored_verdict, checker_version, expected_effect
):
    result = regress_edited_baseline(tmp_path, {"verdict": stored_verdict}, checker_version)
    assert [(change.now, change.effect) for change in result.changes["p"]] == [("refuted", expected_effect)]
    assert result.passed == (expected_effect is Effect.NEWLY_DECIDED) == ("This release decides" in str(result))


def test_newly_decided_verdict_fails_with_strict(tmp_path):
    assert not regress_edited_baseline(tmp_path, {"verdict": "undecided"}, 1, strict=True).passed


@pytest.mark.parametrize(("link", "checker_version", "passes"), [("F6", 1, True), ("F6", 2, False), ("F5", 1, False)])
def test_smaller_margin_passes_only_if_upgrade_changed_its_constant(tmp_path, link, checker_version, passes):
    margins = {link: {"step": 0, "margin": ["100", "101"]}}
    assert regress_edited_baseline(tmp_path, {}, checker_version, margins).passed == passes


@pytest.mark.parametrize(("checker_version", "passes"), [(1, True), (2, False)])
def test_stored_refutation_of_negative_bound_passes_only_on_upgrade(tmp_path, checker_version, passes):
    problem, path = certlm.Problem("exp(x)", x0=0, x_true="0.4", noise=0, delta="1e-4", name="p"), tmp_path / "b.json"
    certlm.regress(problem, path, update=True)
    document = json.loads(path.read_text())
    record = document["problems"]["p"]
    record["checker_version"] = checker_version
    record["lemmas"]["stopping_bound"] |= {"premises": "refuted", "conclusion": "refuted"}
    path.write_text(json.dumps(document))
    assert certlm.regress(problem, path).passed == passes

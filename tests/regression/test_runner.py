import json
import os
import shutil
import subprocess
import sys
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import pytest
from flint import arb, fmpq

import certlm
import certlm_lemmas
from certlm import catalog
from certlm.core.arithmetic.precision import use_precision
from certlm.regression.baseline_file import read_baseline
from certlm.regression.rounding import RoundedResult

# x_n = 2**-n and alpha = 1, so every margin is a short rational.
HALVING = {"forward": "x", "x0": 1, "x_true": 0, "y_delta": 0, "delta": "1e-3", "sigma": "1/2", "tau": 5}
HALVING |= {"radius": 2, "M": "3/2", "c": "1/100", "name": "halving"}


def build_halving_problem(**changes):
    return certlm.Problem(**HALVING | changes)


@pytest.fixture
def baseline(tmp_path):
    assert certlm.regress(build_halving_problem(), tmp_path / "b.json", update=True).passed
    return tmp_path / "b.json"


def edit_baseline(baseline, keys, value):
    document = json.loads(baseline.read_text())
    container = document["problems"]["halving"]
    for key in keys[:-1]:
        container = container[key]
    container[keys[-1]] = value
    baseline.write_text(json.dumps(document))


def test_record_encloses_analytic_values(baseline):
    record = read_baseline(baseline)["halving"]
    assert (record.status, record.index, record.verdict) == ("discrepancy", 8, "proved")
    assert record.M == ("1.49999", "1.50001")
    assert record.lemmas["alpha_bound"].margins["A3"].margin == ("1.24999", "1.25001")  # M^2 - 1
    decrease = record.lemmas["stopping_bound"].margins["T3a"]  # D - H^2 = x^2 / 2
    low, high = map(Fraction, decrease.margin)
    assert decrease.step == 7
    assert low < Fraction(1, 2**15) < high < low * Fraction("1.00001")


@pytest.mark.parametrize(
    "value", [fmpq(0), fmpq(1), fmpq(1, 2), fmpq(1, 1024), fmpq(-1, 1024), fmpq(9999995, 10**7), fmpq(1, 3)]
)
def test_rational_and_enclosing_ball_round_identically(value):
    rounded = RoundedResult(certlm.check_step([[1]], -1, sigma="1/2"))
    with use_precision(128):
        for min_exponent in (-9, None)[: 1 + (value != 0)]:
            low, high = rounded._round_enclosure(value, min_exponent)
            assert rounded._round_enclosure(arb(value) + arb(0, 1e-25), min_exponent) == (low, high)
            assert Fraction(low) < Fraction(str(value)) < Fraction(high)
        assert rounded.is_sharp
        low, high = map(Decimal, rounded._round_enclosure(arb(value) + arb(0, 0.25)))
    assert not rounded.is_sharp
    assert low < float(value) - 0.25 and float(value) + 0.25 < high


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"delta": "1e-4"}, "halving, index: was 8, is 11 (changed)"),
        ({"max_steps": 3}, "halving, status at step 3: was discrepancy, is budget-exhausted (changed)"),
        ({"M": 2}, "halving, M: was [1.49999, 1.50001], is [1.99999, 2.00001] (worse)"),
        ({"c": "1/50"}, "halving, c: was [0.0099999, 0.0100001], is [0.0199999, 0.0200001] (worse)"),
        ({"c": "1/50"}, "halving, B: was ["),
        ({"M": "5/4"}, "alpha_bound, margin of A3 at step 0: was [1.24999, 1.25001], is [0.562499, 0.562501] (worse)"),
        ({"M": "1/2"}, "halving, derivative_bound: was proved, is refuted (worse)"),
        ({"M": "1/2"}, "halving, alpha_bound, conclusion: was proved, is refuted (worse)"),
        ({"M": "1/2"}, "halving, alpha_bound, A3 at step 0: was not refuted, is refuted (worse)"),
        ({"x_true": None}, "halving, fejer_decrease, margin of F6 at step 7: was ["),
        ({"name": "other"}, "halving, problem: was present, is absent (missing)"),
    ],
)
def test_alarm_names_location_and_both_values(baseline, changes, expected):
    before = baseline.read_bytes()
    result = certlm.regress(build_halving_problem(**changes), baseline)
    assert not result.passed
    assert any(expected in str(alarm) for alarm in result.alarms)
    assert baseline.read_bytes() == before


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (["M"], ["2", "3"]),
        (["B"], None),
        (["verdict"], "conditional"),
        (["lemmas", "alpha_bound", "margins", "A3", "margin"], ["1", "1.2"]),
    ],
)
def test_improvement_fails_only_in_strict_mode(baseline, keys, value):
    edit_baseline(baseline, keys, value)
    result = certlm.regress(build_halving_problem(), baseline)
    assert result.passed
    assert [change.effect for change in result.changes["halving"]] == ["better"]
    assert len(certlm.regress(build_halving_problem(), baseline, strict=True).alarms) == 1


def test_overlapping_enclosures_report_no_change(baseline):
    edit_baseline(baseline, ["M"], ["1", "1.49999"])
    assert certlm.regress(build_halving_problem(), baseline, strict=True).changes == {"halving": []}


def test_lost_refutation_is_an_alarm(baseline):
    edit_baseline(baseline, ["hypotheses", "noise"], "refuted")
    alarms = certlm.regress(build_halving_problem(x_true=None), baseline).alarms
    assert "halving, noise: was refuted, is not-applicable (worse)" in map(str, alarms)


def test_update_keeps_other_problems_unless_it_prunes(baseline):
    other = build_halving_problem(name="other")
    result = certlm.regress([build_halving_problem(), other], baseline)
    assert (result.passed, result.alarms, len(result.doubts)) == (False, [], 1)
    certlm.regress(other, baseline, update=True)
    assert list(read_baseline(baseline)) == ["halving", "other"]
    assert certlm.regress(other, baseline, subset=True).passed
    certlm.regress(other, baseline, update=True, prune=True)
    assert list(read_baseline(baseline)) == ["other"]


def test_unverified_run_is_not_stored(tmp_path):
    path, problem = tmp_path / "b.json", catalog.load_problem("P1")
    assert not certlm.regress(problem, path, update=True, max_precision=30).passed
    assert not path.exists()
    certlm.regress(problem, path, update=True)
    before = path.read_bytes()
    assert not certlm.regress(problem, path, update=True, prune=True, max_precision=30).passed
    assert path.read_bytes() == before
    assert [alarm.what for alarm in certlm.regress(problem, path, max_precision=30).alarms] == ["status"]


@pytest.mark.parametrize("update", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "upgrade certlm"),
        ('"format"', '"form"', "not a certlm baseline"),
        ('"index": 8,', "<<<<<<< HEAD", "corrupt"),
        ('"index": 8,', '"index": 8, "index": 9,', "same key twice: .index."),
        ('"index": 8,', "", "missing required field `index`"),
        ('"index": 8,', '"index": ' + "[" * 100_000, "corrupt"),
        ('"proved"', '"fine"', "corrupt"),
        ('"1.49999"', '"NaN"', "corrupt"),
        ('"1.49999"', '"2"', "reversed"),
    ],
    ids=range(9),
)
def test_invalid_baseline_is_rejected_and_unmodified(baseline, old, new, message, update):
    baseline.write_text(text := baseline.read_text().replace(old, new))
    with pytest.raises(certlm.InputError, match=message):
        certlm.regress(build_halving_problem(), baseline, update=update)
    assert baseline.read_text() == text


@pytest.mark.parametrize(
    ("problems", "path", "options", "message"),
    [
        ([build_halving_problem()], "b.json", {}, "no such baseline"),
        ([build_halving_problem()], "gone/b.json", {"update": True}, "directory .*gone does not exist"),
        ([build_halving_problem(), build_halving_problem()], "b.json", {"update": True}, "both named 'halving'"),
        ([], "b.json", {"update": True}, "no problem"),
        (3, "b.json", {"update": True}, "is needed"),
        ([build_halving_problem()], "b.json", {"prune": True}, "needs --update"),
    ],
)
def test_invalid_input_writes_no_file(tmp_path, problems, path, options, message):
    with pytest.raises(certlm.InputError, match=message):
        certlm.regress(problems, tmp_path / path, **options)
    assert not list(tmp_path.iterdir())


def run_regress_process(directory, *argv, **environment):
    """Run `certlm regress` in `directory`, which comes first on the module search path."""
    command = [sys.executable, "-m", "certlm", "regress", "--json", *map(str, argv)]
    process = subprocess.run(command, cwd=directory, env=os.environ | environment, capture_output=True, check=False)
    return process.returncode, json.loads(process.stdout)


@pytest.fixture(scope="module")
def catalog_baseline(tmp_path_factory):
    directory = tmp_path_factory.mktemp("catalog")
    assert run_regress_process(directory, "--baseline", "b.json", "--update", OPENBLAS_NUM_THREADS="1")[0] == 0
    return directory / "b.json"


@pytest.mark.parametrize(
    ("argv", "environment"),
    [
        (["--precision", 64], {"OPENBLAS_NUM_THREADS": "2"}),
        (["--precision", 320], {"OPENBLAS_NUM_THREADS": "1", "OPENBLAS_CORETYPE": "Prescott"}),
        (["--tightness", "2**-10"], {"OPENBLAS_NUM_THREADS": "1"}),
    ],
)
def test_baseline_bytes_are_independent_of_precision_and_blas(tmp_path, catalog_baseline, argv, environment):
    path = Path(shutil.copy(catalog_baseline, tmp_path))
    code, result = run_regress_process(tmp_path, "--baseline", path, "--update", *argv, **environment)
    assert (code, result["changes"]) == (0, [])
    assert path.read_bytes() == catalog_baseline.read_bytes()


@pytest.mark.parametrize(
    ("file", "original_source", "mutated_source", "flags", "alarm"),
    [
        # Checkers: a claim that is too strong, and two that are too weak and so enlarge a margin.
        (
            "certlm_lemmas/fejer_decrease.py",
            "H2 + weight * gain",
            "H2 + weight * gain * 101 * reciprocal(100)",
            [],
            ("fejer_decrease", "margin of F6", "worse"),
        ),
        (
            "certlm_lemmas/alpha_bound.py",
            "k.sigma * M2 * reciprocal",
            "M2 * reciprocal",
            ["--strict"],
            ("alpha_bound", "margin of A3", "better"),
        ),
        (
            "certlm_lemmas/range_bound.py",
            "(1 + k.c * k.e0) * k.delta",
            "(2 + k.c * k.e0) * k.delta",
            ["--strict"],
            ("range_bound", "margin of R6", "better"),
        ),
        # The solver's trusted part: the step check's alpha, and a derivative in the graph.
        (
            "certlm/core/iteration/step_check.py",
            "next_state, a, alpha, state",
            "next_state, a, alpha * 1.001, state",
            [],
            ("alpha_bound", "margin of A3", "worse"),
        ),
        (
            "certlm/core/graph/functions.py",
            "np.exp, _exp,",
            "np.exp, _cosh,",
            [],
            ("fejer_decrease", "margin of F6", "worse"),
        ),
    ],
)
def test_injected_fault_raises_alarm(tmp_path, catalog_baseline, file, original_source, mutated_source, flags, alarm):
    for package in (certlm, certlm_lemmas):
        shutil.copytree(Path(package.__file__).parent, tmp_path / package.__name__)
    source = (tmp_path / file).read_text()
    assert source.count(original_source) == 1
    (tmp_path / file).write_text(source.replace(original_source, mutated_source))
    files = sorted((tmp_path / "certlm/catalog/problems").glob("P[12].toml"))
    code, result = run_regress_process(tmp_path, *files, "--baseline", catalog_baseline, "--subset", *flags)
    assert code == 1
    assert alarm in [
        (change["lemma"], change["what"], change["effect"]) for change in result["changes"] if change["alarm"]
    ]

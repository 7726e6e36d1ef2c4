import json

import pytest

from tests.mutants.__main__ import find_stale_keys, generate_outcomes, parse_options, select_mutants
from tests.mutants.mutations import Mutant
from tests.mutants.targets import RELATED_TEST_PATHS, ROOT, SHARED_TEST_PATHS, find_source_paths, find_test_paths

MUTANTS = [Mutant(path, line, f"f: flip {line}") for path in ("a.py", "b.py") for line in range(50)]


def test_every_source_file_has_mirrored_tests():
    source_paths = find_source_paths()
    assert {"certlm/core/iteration/step_check.py", "lemmas/certlm_lemmas/numbers.py"} <= set(source_paths)
    assert all((ROOT / path).exists() for source_path in source_paths for path in find_test_paths(source_path))


def test_pattern_without_matches_is_rejected(tmp_path):
    with pytest.raises(FileNotFoundError, match="no source file matches certlm/core"):
        find_source_paths(tmp_path)


@pytest.mark.parametrize(
    ("source_path", "expected"),
    [
        ("certlm/core/iteration/step_check.py", ["tests/core/iteration/test_step_check.py", "tests/core/iteration"]),
        ("certlm/core/hypotheses/rules/new_rule.py", ["tests/core/hypotheses/rules", "tests/core/hypotheses"]),
        ("lemmas/certlm_lemmas/numbers.py", ["tests/lemmas/test_numbers.py", "tests/lemmas"]),
    ],
)
def test_mirrored_tests_precede_shared_tests(source_path, expected):
    assert find_test_paths(source_path) == expected + SHARED_TEST_PATHS


def test_sample_is_filtered_and_determined_by_seed():
    first, repeated, reseeded = (
        select_mutants(MUTANTS, parse_options(["b.py", "--sample", "5", "--seed", seed])) for seed in "001"
    )
    assert first == repeated != reseeded
    assert [mutant.path for mutant in first] == ["b.py"] * 5
    assert select_mutants(MUTANTS, parse_options(["--sample", "1000"])) == MUTANTS


def test_survivor_key_without_mutant_is_stale():
    reasons = {"a.py": {"f: flip 1": "", "g: flip 1": ""}, "moved.py": {"f: flip 1": ""}}
    assert find_stale_keys(reasons, MUTANTS) == [("a.py", "g: flip 1"), ("moved.py", "f: flip 1")]


@pytest.mark.parametrize(
    ("source_path", "expected"),
    [
        ("certlm/core/iteration/step_check.py", ["tests/core/iteration/test_step_check.py", "tests/core/iteration"]),
        ("certlm/core/spaces/functions/new_module.py", ["tests/core/spaces/functions"]),
    ],
)
def test_nearest_tests_end_at_the_package(source_path, expected):
    assert find_test_paths(source_path, nearest_only=True) == expected


def test_related_tests_exist_for_existing_sources():
    for prefix, test_paths in RELATED_TEST_PATHS.items():
        source_path = next(path for path in find_source_paths() if path.startswith(prefix))
        assert set(test_paths) <= set(find_test_paths(source_path, nearest_only=True))


def test_resumed_run_repeats_only_unexplained_survivors_and_new_mutants(tmp_path, monkeypatch):
    killed, explained, unexplained, new = mutants = MUTANTS[:4]
    rows = [(killed.name, "killed"), (explained.name, "survived"), (unexplained.name, "not reached")]
    (path := tmp_path / "results.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    monkeypatch.setattr("tests.mutants.__main__.create_instrumented_copy", lambda *_: None)
    monkeypatch.setattr("tests.mutants.__main__.run_mutants", lambda _, pending, *__: ((m, "killed") for m in pending))
    outcomes = dict(generate_outcomes(mutants, {explained}, parse_options(["--results", str(path)])))
    assert outcomes == {killed: "killed", explained: "survived", unexplained: "killed", new: "killed"}
    assert path.read_text().splitlines()[3:] == [json.dumps([mutant.name, "killed"]) for mutant in (unexplained, new)]

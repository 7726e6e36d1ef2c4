import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import certlm
from certlm.sweeps.sweep_file import Header, SweepPoint, open_sweep_file, read_points
from tests.support.paths import VERSION_1_DIRECTORY
from tests.sweeps.support import build_scalar_problem


@pytest.fixture
def path(tmp_path):
    return tmp_path / "out.jsonl"


def test_timed_out_point_is_retried_only_with_larger_time_limit(path, submitted_futures):
    def run_sweep(time_limit):
        (point,) = certlm.sweep(build_scalar_problem(), delta="0.01", output=path, time_limit=time_limit).points
        return point.status, point.timeout, len(submitted_futures)

    assert run_sweep(1e-9) == run_sweep(1e-9) == ("solve-unverified", 1e-9, 1)
    assert run_sweep(60) == run_sweep(600) == run_sweep(1e-9) == ("discrepancy", None, 2)


def test_version_1_sweep_resumes_with_larger_time_limit(path, submitted_futures):
    shutil.copy(VERSION_1_DIRECTORY / "sequence.sweep.jsonl", path)
    problem = certlm.load(VERSION_1_DIRECTORY / "sequence.toml")
    points = certlm.sweep(problem, delta="1e-3", seed="0..1", output=path, time_limit=7200).points
    assert (len(points), len(submitted_futures)) == (2, 0)
    with pytest.raises(certlm.InputError, match="other settings"):
        certlm.sweep(problem, delta="1e-3", output=path, max_precision=64)


@pytest.mark.parametrize(
    ("changes", "expected_run_count"),
    [({}, 1), ({"verdict": "refuted"}, 2), ({"status": "domain-failure"}, 2), ({"status": "solve-unverified"}, 2)],
)
def test_only_negative_results_of_another_version_are_recomputed(changes, expected_run_count, path, submitted_futures):
    certlm.sweep(build_scalar_problem(), delta="0.1", output=path)
    header, point = (json.loads(line) | {"certlm_version": "0.0.9"} for line in path.read_text().splitlines())
    path.write_text(f"{json.dumps(header, separators=(',', ':'))}\n{json.dumps(point | changes)}\n")
    for _ in range(2):
        (result,) = certlm.sweep(build_scalar_problem(), delta="0.1", output=path).points
        assert (result.status, result.verdict, len(submitted_futures)) == ("discrepancy", "proved", expected_run_count)


def open_test_file(path):
    return open_sweep_file(
        path, Header(name="a", title="", dimension="finite", fingerprint="0"), [], lambda header: True
    )


def make_point(key, **fields):
    return SweepPoint(delta="1", sigma="0.5", tau="5", seed=0, constants={}, key=key, **fields)


def test_concurrent_writers_lose_no_point(path):
    def store_points(writer_index):
        with open_test_file(path) as (_, store_point):
            for point_index in range(5):
                store_point(make_point(f"{writer_index}-{point_index}"))

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(store_points, range(4)))
    assert len(read_points(path)[1]) == 20
    assert list(path.parent.iterdir()) == [path]


def test_partial_line_of_killed_writer_does_not_corrupt_next_point(path):
    with open_test_file(path) as (_, store_point):
        with path.open("ab") as stream:
            stream.write(b'{"delta":"1')
        store_point(make_point("a"))
    assert read_points(path)[1] == [make_point("a")]


@pytest.mark.parametrize("fields", [{"timeout": 1.0}, {"failure": "MemoryError"}])
def test_later_timeout_or_failure_does_not_replace_complete_result(fields, path):
    with open_test_file(path) as (_, store_point):
        store_point(make_point("a", index=3))
        store_point(make_point("a", **fields))
    assert read_points(path)[1] == [make_point("a", index=3)]

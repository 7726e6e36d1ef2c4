import json

import numpy as np
import pytest

import certlm
from tests.sweeps.support import build_scalar_problem, load_catalog_problem

pytestmark = pytest.mark.usefixtures("submitted_futures")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "out.jsonl"


def test_only_new_points_run(path, submitted_futures):
    certlm.sweep(build_scalar_problem(), delta="1e-1,1e-2", output=path)
    result = certlm.sweep(build_scalar_problem(title="A new title"), delta="0.01,0.001", output=path)
    assert len(submitted_futures) == 3
    assert certlm.read_sweep(path).points[1:] == result.points


@pytest.mark.parametrize(
    ("problem", "options"),
    [
        ({"forward": "exp(x) + x / 10**40"}, {}),
        ({"forward": lambda x: np.exp(2 * x)}, {}),
        ({"x_true": [0.375 + 2**-50]}, {}),
        ({"x0": ["0.1"]}, {}),
        ({"y_weights": 2}, {}),
        ({"x_gram": [[2]]}, {}),
        ({"domain": "x[0] < 9"}, {}),
        ({"radius": "0.39"}, {}),
        ({"c": 3}, {}),
        ({"tau": 6}, {}),
        ({}, {"max_steps": 1}),
        ({}, {"tightness": "1e-3"}),
        ({}, {"max_precision": 64}),
    ],
)
def test_rejects_resuming_with_changed_problem_or_settings(problem, options, path):
    certlm.sweep(build_scalar_problem(), delta="0.1", output=path)
    before = path.read_bytes()
    with pytest.raises(certlm.InputError, match="another problem or with other settings"):
        certlm.sweep(build_scalar_problem(**problem), delta="0.1", output=path, **options)
    assert path.read_bytes() == before


def test_rejects_change_visible_only_at_swept_mesh_size(path):
    fields = {"x0": "zeros(n)", "x_true": "ones(n)", "noise": "zeros(n)", "constants": {"n": 1}}
    grid = {"delta": "0.1", "constants": {"n": 2}, "output": path}
    certlm.sweep(build_scalar_problem(lambda x: x * x.size, **fields), **grid)
    with pytest.raises(certlm.InputError, match="another problem"):
        certlm.sweep(build_scalar_problem(lambda x: x * x.size**2, **fields), **grid)


def test_float_and_decimal_with_same_text_are_distinct_points(path, submitted_futures):
    for _ in range(2):
        grid = {"delta": "0.1", "constants": {"a": [0.1, "0.1"]}, "output": path}
        assert (
            len(certlm.sweep(build_scalar_problem("a * x", constants={"a": 1}), **grid).points)
            == len(submitted_futures)
            == 2
        )


@pytest.mark.parametrize(
    "text", ["notes", '{"format":"other"}\n', '{"format":"certlm-sweep","version":2}\n', '{"format":"certlm-sweep",']
)
def test_foreign_file_is_rejected_and_unmodified(text, path):
    path.write_text(text)
    with pytest.raises(certlm.InputError, match=r"out\.jsonl"):
        certlm.sweep(build_scalar_problem(), output=path)
    assert path.read_text() == text


@pytest.mark.parametrize("name", [".", "absent/out"])
def test_rejects_invalid_output_path(name, tmp_path, submitted_futures):
    with pytest.raises(certlm.InputError, match=r"directory"):
        certlm.sweep(build_scalar_problem(), output=tmp_path / name)
    assert not submitted_futures


def test_file_replaced_during_sweep_is_unmodified(path):
    def replace_the_file(done, total):
        if not done:
            path.unlink()
            path.write_text("notes")

    assert len(certlm.sweep(build_scalar_problem(), delta="0.1", output=path, progress=replace_the_file).points) == 1
    assert path.read_text() == "notes"


@pytest.mark.parametrize("truncation_point", ["inside a point", "after the header"])
def test_truncated_line_is_rewritten(truncation_point, path):
    certlm.sweep(build_scalar_problem(), delta="0.1", output=path)
    complete_content = path.read_bytes()
    path.write_bytes(
        complete_content[:-9] if truncation_point == "inside a point" else complete_content.partition(b"\n")[0]
    )
    assert certlm.read_sweep(path).points == []
    certlm.sweep(build_scalar_problem(), delta="0.1", output=path)
    assert path.read_bytes() == complete_content


def test_error_names_corrupt_line(path):
    certlm.sweep(build_scalar_problem(), delta="0.1", output=path)
    header, point = path.read_text().splitlines()
    path.write_text(f"{header}\n{json.dumps(json.loads(point) | {'delta': 'NaN'})}\n")
    with pytest.raises(certlm.InputError, match="line 2 is corrupt"):
        certlm.read_sweep(path)


def test_failed_point_does_not_abort_sweep_and_is_retried(path, monkeypatch, submitted_futures):
    def verify(problem, **options):
        if problem.instance.x_space.size == 3:
            raise MemoryError("too large")
        return certlm.verify(problem, **options)

    grid = {"delta": "1e-2", "constants": {"m": [3, 4]}, "output": path}
    with monkeypatch.context() as patch:
        patch.setattr("certlm.sweeps.job.verify", verify)
        points = certlm.sweep(load_catalog_problem("P7"), **grid).points
    assert [(point.index, point.failure) for point in points] == [(2, None), (None, "MemoryError: too large")]
    certlm.sweep(load_catalog_problem("P7"), **grid)
    assert [point.index for point in certlm.read_sweep(path).points] == [2, 2]
    assert len(submitted_futures) == 3

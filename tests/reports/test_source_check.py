"""The user's formula in a report, checked against the certified graph."""

import json
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

import certlm
from certlm import catalog
from certlm.certificate.problem_printer import ProblemDescription
from certlm.files.fingerprint import compute_input_fingerprint
from certlm.reports.formats.html import render_html
from certlm.reports.report_data import create_report_data
from certlm.reports.source_check import check_source
from certlm.reports.tables import build_tables
from certlm.sweeps.planning import hash_problem


def create_problem(forward="rate * x**2 + offset  # private comment", **fields):
    constants = {"rate": "1/3", "offset": "0.5", "private": 7}
    return certlm.Problem(forward, x0=[1], y_delta=["0.8"], delta="0.01", constants=constants, domain="x > 0", **fields)


@pytest.fixture
def audit_modified(tmp_path):
    """Return a function that audits the certificate after `change` has modified its source record."""

    def audit(change):
        certlm.write_certificate(certlm.solve(create_problem()), path := tmp_path / "run.json")
        fields = json.loads(path.read_text())
        change(fields["problem"]["source"], fields["problem"])
        path.write_text(json.dumps(fields))
        return create_report_data(certlm.audit(path))

    return audit


def test_formula_is_checked_and_private_text_is_not_stored(audit_modified, tmp_path):
    rows = build_tables(audit_modified(lambda source, problem: None))["formula"].rows
    expected_rows = [("F(x)", "rate * x**2 + offset"), ("domain", "x > 0"), ("rate", "1/3"), ("offset", "0.5")]
    assert rows == [[*row, "checked"] for row in expected_rows]
    assert "private" not in (tmp_path / "run.json").read_text()


@pytest.mark.parametrize(
    "change",
    [
        lambda source, _: source.update(formula="rate * x**3 + offset"),
        lambda source, _: source.update(formula="rate * x**2 + offset # + x"),
        lambda source, _: source.update(formula="<script>alert(1)</script>"),
        lambda source, _: source.update(formula="__import__('os').getcwd()"),
        lambda source, _: source.update(domain=[]),
        lambda source, _: source["constants"][0].update(components=source["constants"][1]["components"]),
        lambda source, _: source["constants"].insert(0, source["constants"][1] | {"name": "rate"}),
        lambda source, _: source.update(formula=None, function_name="<script>"),
    ],
)
def test_modified_formula_is_marked_unchecked(audit_modified, change):
    data = audit_modified(change)
    assert data.audit.verdict == "proved"
    assert {row[-1] for row in build_tables(data)["formula"].rows} == {"unchecked"}
    text = render_html(data, {}, all_steps=False)
    assert ">unchecked</b>" in text and ">checked</b>" not in text and "<script>" not in text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda source, problem: source["constants"][0].update(components=[problem["equation"]["forward"]]), "rate"),
        (lambda source, _: source["constants"][0].update(shape=[2]), "is not a constant of the shape"),
        (lambda source, _: source.update(has_complex_data=True), "2 real entries"),
        (lambda source, _: source.update(x_coordinates={"t": ""}), "coordinates"),
    ],
)
def test_inconsistent_source_record_is_rejected(audit_modified, change, message):
    with pytest.raises(certlm.InputError, match=message):
        audit_modified(change)


def test_certificate_without_source_shows_only_graph(audit_modified):
    data = audit_modified(lambda _, problem: problem.pop("source"))
    assert "formula" not in build_tables(data) and 'id="formula"' not in render_html(data, {}, all_steps=False)


def test_python_function_is_named_and_unchecked():
    def compute_signal(x):
        return x**2

    rows = build_tables(create_report_data(certlm.solve(create_problem(compute_signal))))["formula"].rows
    assert rows == [["F(x)", "the Python function compute_signal", "unchecked"]]


@pytest.mark.parametrize("name", catalog.NAMES)
def test_catalog_formula_is_checked_and_its_negation_is_not(name):
    instance = catalog.load_problem(name).instance
    assert check_source(instance).is_checked
    source = replace(instance.source, formula=f"-({instance.source.formula})")
    assert not check_source(replace(instance, source=source)).is_checked


@pytest.mark.parametrize(
    ("matrix", "expected_text"),
    [
        (sp.eye_array(2), "a sparse 2 by 2 matrix with 2 stored entries"),
        (np.array([[1, 2j], [3, 4 - 1j]]), "2 by 2 values, near 1 + 0j, 0 + 2j, 3 + 0j, 4 - 1j"),
    ],
)
def test_matrix_constant_survives_certificate(matrix, expected_text, tmp_path):
    problem = certlm.Problem("A @ x", constants={"A": matrix}, x0=[0, 0], y_delta=[0, 0], delta=1)
    certlm.write_certificate(certlm.solve(problem), path := tmp_path / "run.json")
    assert build_tables(create_report_data(certlm.audit(path)))["formula"].rows[1] == ["A", expected_text, "checked"]


def test_coordinates_do_not_change_fingerprints():
    plain, labelled = create_problem(), create_problem(x_coordinates={"t": "rate"}, y_coordinates={"s": [2]})
    assert hash_problem(plain) == hash_problem(labelled)
    assert compute_input_fingerprint(plain.instance) == compute_input_fingerprint(labelled.instance)


def test_graph_names_noise_and_binary64_scalar():
    problem = certlm.Problem("x**2", x0=[1], x_true=[2], noise=["0.01"], delta=0.1)
    parts = ProblemDescription(problem.instance).parts
    assert (parts["y_delta"], parts["noise"], parts["delta"]) == ("F(x_true) + noise", "0.01", "binary64(0.1)")
    assert "noise" not in ProblemDescription(problem.replace(noise=None, y_delta="3**2 + pi").instance).parts

"""The output of an audit in Python, in a notebook and on the command line."""

import hashlib
import json
import random
from fractions import Fraction

import numpy as np
import pytest

import certlm
from certlm.cli.main import main
from certlm.core.verdicts.lemma_checks import LEMMAS, get_all_links
from tests import reference
from tests.certificate.documents import CURVED, HALVING, SEQUENCE, STORED_CERTIFICATE
from tests.support.paths import CASES_DIRECTORY

MARKUP_TEXT = '<script>alert("x")</script>\x1b[2J\nAudit: proved.'


def generate_formula(rng, depth):
    if not depth:
        return rng.choice(["x[0]", "x[1]", "x[0]", "(-2)", "(1/3)", "0.25", "pi"])
    form = rng.choice(["({} + {})", "({} - {})", "({} * {})", "({} / (9 + sin({})))", "(-{})", "(1 / exp(sin({})))"])
    return form.format(generate_formula(rng, depth - 1), generate_formula(rng, rng.randrange(depth)))


def test_printed_formula_evaluates_like_original(build_document, audit_document):
    rng, point = random.Random(0), ["0.3", "-0.7"]
    for _ in range(40):
        arguments = {"forward": f"x[0] - {generate_formula(rng, 4)}", "x0": [0, 0], "y_delta": [1], "max_steps": 0}
        problem = audit_document(
            build_document(arguments | {"delta": 1, "sigma": "1/2", "tau": 3}, certlm.solve)
        ).problem
        printed = problem.parts["F(x)"]
        for name, text in reversed(problem.definitions.items()):
            printed = printed.replace(name, f"({text})")
        (expected,), (actual,) = (
            reference.evaluate(a, point)[0] for a in (arguments, arguments | {"forward": printed})
        )
        assert abs(expected - actual) < 1e-60, printed


def test_printed_problem_includes_spaces_domain_and_scalars(build_document, audit_document):
    parts = audit_document(
        build_document(CURVED | {"sigma": "0.5000000000000000000001", "M": 9, "error_bound": 1})
    ).problem.parts
    assert parts["X"] == "R^2 with the weights [1, 4]"
    assert "Gram matrix" in parts["Y"]
    assert parts["domain"].endswith("> 0")
    assert (parts["sigma"], parts["M"], parts["error_bound"]) == ("0.5000000000000000000001", "9", "1")
    parts = audit_document(build_document(SEQUENCE)).problem.parts
    assert (parts["X"], parts["y_delta"], parts["noise"]) == ("l2", "F(x_true) + noise", "0.001, then zeros")


def test_long_array_is_printed_as_full_sha256(build_document, audit_document):
    data = np.linspace(0, 1, 20)
    audit = audit_document(
        build_document(HALVING | {"x0": np.zeros(20), "y_delta": data, "x_true": None}, certlm.solve)
    )
    assert hashlib.sha256(data.astype("<f8").tobytes()).hexdigest() in str(audit)


def test_verbose_step_output_lists_every_link():
    step = certlm.solve(certlm.Problem(**HALVING)).steps[2]
    assert Fraction(1, 4) in step.x[0] and Fraction(-1, 8) in step.h[0]
    assert 1 in step.alpha and Fraction(1, 4) in step.residual
    assert tuple(step.checks) == LEMMAS
    names = {link.name for check in step.checks.values() for link in get_all_links(check)}
    assert len(names) > 30
    verbose_text = step.format_text(verbose=True)
    assert all(name in verbose_text for name in names)
    for text in (str(step), step._repr_html_()):
        assert all(part in text for part in ("tau delta", "bracket for alpha", "defect", "Tightest"))


def test_name_and_title_are_escaped(build_document, audit_document):
    document = build_document(HALVING)
    document["problem"] |= {"name": MARKUP_TEXT, "title": MARKUP_TEXT}
    full_audit, part = audit_document(document), audit_document(document, 1)
    for result in (
        full_audit,
        part,
        full_audit.run,
        full_audit.run.steps[1],
        part.run.steps[0],
        full_audit.verification,
    ):
        assert "<script" not in result._repr_html_()
        assert "&lt;script&gt;" in result._repr_html_()
        assert "\x1b" not in str(result)
    for audit in (full_audit, part):
        (sentence,) = (line for line in str(audit).replace("\n  ", " ").splitlines() if "alert" in line)
        assert sentence.endswith("is not checked.")
        assert [line.startswith("Audit:") for line in str(audit).splitlines()].count(True) == 1


@pytest.mark.parametrize(
    ("command", "name", "options", "exit_code"),
    [
        ("solve", "theorem-exp", [], 0),
        ("verify", "theorem-exp", [], 0),
        ("solve", "domain-left", [], 1),
        ("verify", "refuted-norm", [], 1),
        ("solve", "theorem-exp", ["--max-precision", "40"], 3),
    ],
)
def test_audit_exit_code_matches_original_run(command, name, options, exit_code, path, capsys):
    assert (
        main([command, str(CASES_DIRECTORY / f"{name}.toml"), "--certificate", str(path), "--json", *options])
        == exit_code
    )
    original = json.loads(capsys.readouterr().out)
    assert main(["audit", str(path), "--json"]) == exit_code
    result = json.loads(capsys.readouterr().out)
    assert (result["verdict"], result["theory_verdict"]) == ("proved", original.get("verdict"))
    assert all(result[key] == original[key] for key in ("status", "index", "x"))


@pytest.mark.parametrize(
    ("old", "new", "exit_code"),
    [('"discrepancy"', '"domain-failure"', 1), ('"trial_alpha":"', '"trial_alpha":"-', 3), ("{", "", 2)],
)
def test_tampered_certificate_exits_nonzero(old, new, exit_code, path, capsys):
    path.write_text(STORED_CERTIFICATE.read_text().replace(old, new, 1))
    assert main(["audit", str(path)]) == exit_code
    assert "Audit: proved" not in capsys.readouterr().out


@pytest.mark.parametrize(("step_option", "steps"), [("1", [1]), ("0:2", [0, 1]), ("1:", [1, 2]), (":", [0, 1, 2])])
def test_step_option_selects_steps(step_option, steps, capsys):
    assert main(["audit", str(STORED_CERTIFICATE), "--step", step_option, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    is_partial = step_option != ":"
    expected_verdict = "conditional" if is_partial else "proved"
    assert (result["verdict"], [step["n"] for step in result["steps"]]) == (expected_verdict, steps)
    assert ("status" not in result) == is_partial and tuple(result["steps"][0]["lemmas"]) == LEMMAS
    assert main(["audit", str(STORED_CERTIFICATE), "--step", step_option]) == 0
    text = capsys.readouterr().out
    assert ("taken as given" in text) == is_partial and text.count("bracket for alpha") == len(steps)


@pytest.mark.parametrize("step_option", ["3", "-1", "2:1", "0:4", "one", "1.5"])
def test_rejects_invalid_step_option(step_option, capsys):
    assert main(["audit", str(STORED_CERTIFICATE), "--step", step_option]) == 2
    assert "step" in capsys.readouterr().err


def test_certificate_option_overwrites_only_certificates(path, capsys):
    argv = ["solve", str(CASES_DIRECTORY / "weighted-adjoint.toml"), "--certificate", str(path)]
    assert main(argv) == main(argv) == 0
    path.write_text("measurements")
    assert main(argv) == 2
    assert "is not replaced" in capsys.readouterr().err
    assert path.read_text() == "measurements"

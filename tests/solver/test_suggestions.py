"""Parse each suggestion, apply it, and check the hypotheses again."""

import re

import pytest

import certlm
from certlm.modeling.problem import Problem
from certlm.solver.suggestions import suggest_parameters
from tests.support.problems import check_problem_hypotheses

PROVED_PROBLEM = Problem("exp(x)", x0=[0], x_true=["3/8"], noise=["9e-7"], delta="1e-6", sigma="0.5", tau=5)


def get_suggestions(problem):
    return suggest_parameters(check_problem_hypotheses(problem))


def parse_changes(sentence, problem):
    changes = dict(re.findall(r"(\w+) = ([-+.e\d]*\d)", sentence))
    if match := re.search(r"x_true \+ (\S+) \*", sentence):
        changes["x0"] = [f"{problem.x_true[0]} + {match[1]} * ({problem.x0[0]} - {problem.x_true[0]})"]
    if match := re.search(r"with (.*) left out", sentence):
        changes |= dict.fromkeys(match[1].split(" and "))
    return changes


def test_proved_problem_has_no_suggestions():
    assert get_suggestions(PROVED_PROBLEM) == []


@pytest.mark.parametrize(
    ("changes", "expected_keys"),
    [
        ({"tau": 3}, [{"tau"}, {"x0"}]),
        ({"tau": "1.5"}, [{"tau"}]),
        ({"sigma": "0.7", "tau": 2}, [{"sigma", "tau"}, {"x0"}]),
        ({"x0": [-3]}, [{"x0"}]),
        ({"radius": "0.1"}, [{"radius"}]),
        ({"radius": "0.1", "tau": 3}, [{"tau", "radius"}, {"x0", "radius"}]),
        ({"delta": "1e-8"}, [{"delta"}]),
        ({"M": 2}, [{"M"}]),
        ({"c": "0.1"}, [{"c"}, {"c"}]),
        ({"forward": "log(x)", "x0": [3]}, [{"x0"}]),
        ({"x_true": None, "noise": None, "y_delta": ["1.1"], "error_bound": 2}, [{"error_bound"}]),
        ({"x_true": None, "noise": None, "y_delta": [2], "error_bound": 2}, []),
    ],
)
def test_suggested_changes_satisfy_hypotheses(changes, expected_keys):
    problem = PROVED_PROBLEM.replace(**changes)
    sentences = [line for line in get_suggestions(problem) if re.search("would meet|are met|is proved;", line)]
    suggestions = [parse_changes(sentence, problem) for sentence in sentences]
    assert [set(suggestion) for suggestion in suggestions] == expected_keys
    for suggestion in suggestions:
        findings = check_problem_hypotheses(problem.replace(**suggestion)).findings
        noise = findings.pop("noise").verdict
        assert noise == ("assumed" if problem.x_true is None else "proved")
        assert {finding.verdict for finding in findings.values()} == {"proved"}


@pytest.mark.parametrize("changes", [{"x0": [-3]}, {"M": 2}, {"delta": "1e-8"}, {"forward": "log(x)", "x0": [3]}])
def test_suggestions_do_not_repeat_findings(changes):
    hypotheses = check_problem_hypotheses(PROVED_PROBLEM.replace(**changes))
    text = " ".join(suggest_parameters(hypotheses))
    assert text
    assert not any(finding.reason in text for finding in hypotheses.findings.values())


def test_suggested_start_is_nearly_farthest():
    (sentence,) = get_suggestions(PROVED_PROBLEM.replace(x0=[-3]))
    e0 = 3.375 * float(re.search(r"x_true \+ (\S+) \*", sentence)[1])
    assert 0.39 / 1.25 < e0 < 0.4  # the theorem is proved up to e0 = 0.39, and false from e0 = 0.4


def test_suggested_scaling_satisfies_hypotheses():
    arguments = {"x0": [1010, "0.00101"], "x_true": [1000, "0.001"], "noise": [0] * 3}
    problem = PROVED_PROBLEM.replace(forward="x[0] * exp(-x[1] * [0, 1000, 2000])", **arguments)
    assert check_problem_hypotheses(problem).is_cone_refuted
    weights = re.fullmatch(r"x_weights = \[(.*)\] would meet .*", get_suggestions(problem)[-1])[1].split(", ")
    assert certlm.verify(problem.replace(x_weights=weights)).verdict == "proved"

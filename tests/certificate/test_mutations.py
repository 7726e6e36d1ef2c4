"""Seeded mutations of certificates. The oracle is the mpmath reference, which shares no code with certlm."""

import json
import random
import re
import tomllib
from collections import Counter
from fractions import Fraction

import pytest

import certlm
from certlm.cli.main import main
from tests import reference
from tests.certificate import documents
from tests.certificate.documents import (
    CURVED,
    HALVING,
    copy_json,
    encode_base64_array,
    format_dyadic,
    generate_json_locations,
    parse_number,
)
from tests.support.paths import CASES_DIRECTORY

NUMBER = re.compile(r"-?0x[0-9a-f]+p-?[0-9]+|-?[0-9]+(/[0-9]+)?")
STATUSES, VERDICTS = [str(status) for status in certlm.Status], [str(verdict) for verdict in certlm.Verdict]
REFERENCE_ERROR = Fraction(1, 2**600)  # of the reference, which has 1024 bits


def extract_arguments(document, arguments):
    """Return `arguments` with the numbers in `document`; no other part of the problem is mutated."""
    problem = document["problem"]
    references = problem["scalars"] | problem["equation"]
    numbers = {name: problem["nodes"][references[name]]["values"] for name in ("x0", "y_delta")}
    numbers |= {name: problem["nodes"][references[name]]["values"][0] for name in ("delta", "sigma", "tau")}
    return arguments | numbers | {"max_steps": problem["max_steps"]}


def find_false_claims(document, arguments):
    arguments = extract_arguments(document, arguments)
    orbit, model = reference.compute_orbit(arguments, 1024), reference.Model(arguments, 1024)
    assert orbit.status != "unresolved"

    def is_outside(bounds, numbers, n):
        return (
            n >= len(numbers)
            or not parse_number(bounds[0]) - REFERENCE_ERROR
            <= reference.to_fraction(numbers[n])
            <= parse_number(bounds[1]) + REFERENCE_ERROR
        )

    if document["status"] == "solve-unverified":
        yield from ["ending"] * (orbit.index < document["index"])
    elif (document["status"], document["index"]) != (orbit.status, orbit.index):
        yield "ending"
    for n, state in enumerate([document["start"], *(step["following"] for step in document["steps"])]):
        center = [model.mp.mpf(entry.numerator) / entry.denominator for entry in map(parse_number, state["centre"])]
        if (
            n > orbit.index
            or reference.to_fraction(model.compute_x_norm(orbit.states[n] - center))
            > parse_number(state["radius"]) + REFERENCE_ERROR
        ):
            yield f"state {n}"
        if state["residual"] and is_outside(state["residual"], orbit.residuals, n):
            yield f"residual {n}"
    yield from (f"alpha {n}" for n, step in enumerate(document["steps"]) if is_outside(step["alpha"], orbit.alphas, n))


def perturb_number(container, key, rng, format_number):
    old = parse_number(container[key])
    change = (abs(old) or 1) * rng.choice([-1, 1]) * Fraction(1, 2 ** rng.choice([0, 1, 3, 20, 60, 100, 140, 170, 220]))
    container[key] = format_number(rng.choice([old + change] * 6 + [0, -old]))


def mutate(document, rng):
    steps, problem = document["steps"], document["problem"]
    i, j = (rng.randrange(len(steps) or 1) for _ in range(2))
    match rng.choice(
        ["run"] * 5 + ["problem"] * 2 + ["interval", "drop", "swap", "repeat", "truncate", "status", "index", "budget"]
    ):
        case "run":
            numbers = [(c, k) for c, k in generate_json_locations([document["start"], steps]) if isinstance(c[k], str)]
            perturb_number(*rng.choice(numbers), rng, format_dyadic)
        case "interval" if steps:  # a file with lower > upper is rejected before the audit
            bounds = rng.choice([steps[i]["alpha"], steps[i]["following"]["residual"] or steps[i]["alpha"]])
            for end in (0, 1):
                perturb_number(bounds, end, rng, format_dyadic)
            bounds.sort(key=parse_number)
        case "problem":
            references = problem["scalars"] | problem["equation"]
            name = rng.choice(["x0", "y_delta", "delta", "sigma", "tau"])
            values = list(problem["nodes"][references[name]]["values"])  # a copy, as the node may be shared
            perturb_number(values, rng.randrange(len(values)), rng, str)
            problem["scalars" if name in problem["scalars"] else "equation"][name] = documents.add_constant(
                document, *values
            )
        case "drop":
            del steps[i : i + 1]
        case "swap" if steps:
            steps[i], steps[j] = steps[j], steps[i]
        case "repeat" if steps:
            steps.insert(i, copy_json(steps[j]))
        case "truncate":
            del steps[i:]
        case "status":
            document["status"] = rng.choice(STATUSES)
        case "budget":
            problem["max_steps"] = i + rng.randrange(2)
        case "index":
            document["index"] += rng.choice([-1, 1])
            return
    document["index"] = len(steps)


def read_case_arguments(name):
    return tomllib.loads((CASES_DIRECTORY / f"{name}.toml").read_text(), parse_float=str)


@pytest.mark.parametrize(
    "arguments",
    [
        CURVED,
        read_case_arguments("weighted-adjoint"),
        read_case_arguments("domain-left"),
        read_case_arguments("forcing-floor"),
        CURVED | {"max_steps": 2},
    ],
    ids=["discrepancy", "weights", "domain-failure", "forcing-unavailable", "budget-exhausted"],
)
def test_audit_accepts_no_false_claim_about_run(arguments, build_document, audit_document):
    original, rng, verdict_counts = build_document(arguments, certlm.solve), random.Random(3), Counter()
    assert not list(find_false_claims(original, arguments))
    for _ in range(100):
        document = copy_json(original)
        for _ in range(rng.choice([1, 1, 2])):
            mutate(document, rng)
        try:
            verdict = audit_document(document).verdict
        except certlm.InputError:
            continue
        verdict_counts[verdict] += 1
        if verdict != "undecided":
            assert bool(list(find_false_claims(document, arguments))) == (verdict == "refuted"), document
    assert verdict_counts["proved"] >= 3
    assert verdict_counts["refuted"] >= 10


@pytest.mark.parametrize(
    ("changes", "false_hypothesis", "false_lemma"),
    [
        ({}, None, None),
        ({"forward": "2 * x", "M": 1}, "derivative_bound", "alpha_bound"),  # alpha = 4 exceeds the bound of 1
        ({"x0": 0, "y_delta": 1}, "noise", "fejer_decrease"),  # the run leaves x_true
    ],
)
def test_inverted_verdict_is_refuted(changes, false_hypothesis, false_lemma, build_document, audit_document):
    """The maps are linear, so the expected verdicts are known analytically."""
    original = build_document(HALVING | {"radius": 2} | changes)
    theory = original["theory"]
    assert theory["verdict"] == ("refuted" if changes else "proved")
    if changes:
        assert theory["hypotheses"][false_hypothesis] == theory["lemmas"][false_lemma]["conclusion"] == "refuted"
    for position, (container, key) in enumerate(generate_json_locations(theory)):
        if container[key] in ("proved", "refuted"):
            document = copy_json(original)
            target, _ = list(generate_json_locations(document["theory"]))[position]
            target[key] = "refuted" if container[key] == "proved" else "proved"
            assert audit_document(document).verdict == "refuted", key


EDGE_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2,
    3,
    13,
    700,
    2**31,
    10**30,
    0.5,
    "",
    "x",
    "0",
    "-1",
    "1/0",
    "0x0p0",
    "-0x1p0",
    [],
    {},
]
EDGE_VALUES += [
    "0x1p60000",
    "0x1p-60000",
    "0x1p250000",
    "0x1p-250000",
    "0x1p999999",
    "9" * 3000,
    "\ud800",
    encode_base64_array([-1, 2**30]),
]


def corrupt_field(document, rng):
    """Corrupt one field of `document`, usually preserving its type so that decoding succeeds."""
    locations = list(generate_json_locations(document))
    container, key = rng.choice(
        rng.choice([locations, list(generate_json_locations(document.get("problem"))) or locations])
    )
    old, random_draw = container[key], rng.random()
    if random_draw < 0.06:
        del container[key]
    elif random_draw < 0.12:
        container[key] = copy_json(rng.choice(EDGE_VALUES))
    elif type(old) is int and random_draw < 0.8:
        container[key] = rng.randrange(max(2 * old, 4))
    else:
        similar_values = [
            c[k] for c, k in locations if k == key or (isinstance(old, str) and NUMBER.fullmatch(str(c[k])))
        ]
        container[key] = copy_json(
            rng.choice([new for new in similar_values + EDGE_VALUES if type(new) is type(old) or old is None])
        )


@pytest.mark.parametrize(
    ("name", "round_count"), [("CURVED", 60), ("EVERY_OPERATION", 100), ("SEQUENCE", 20), ("HALVING", 60)]
)
def test_corrupt_fields_cause_no_crash(name, round_count, build_document, path, capsys):
    original, rng, codes = build_document(getattr(documents, name)), random.Random(0), Counter()
    for _ in range(round_count):
        document = copy_json(original)
        for _ in range(rng.choice([1, 1, 2])):
            corrupt_field(document, rng)
        path.write_text(json.dumps(document))
        codes[main(["audit", str(path), *rng.choice([[], ["--step", "1"]]), *rng.choice([[], ["--json"]])])] += 1
        assert capsys.readouterr().err.count("certlm: ") <= 1
    assert round_count / 5 < codes[2] < round_count * 9 / 10


def test_corrupt_bytes_cause_no_crash(path):
    original, rng, rejected_count = documents.STORED_CERTIFICATE.read_bytes(), random.Random(0), 0
    for _ in range(300):
        offset = rng.randrange(len(original) - 1)
        suffix = rng.choice([original[offset:], original[offset + 1 :], original[offset + rng.randrange(50) :], b""])
        path.write_bytes(original[:offset] + rng.randbytes(rng.randrange(2)) + suffix)
        try:
            assert "Audit: " in str(certlm.audit(path))
        except certlm.InputError:
            rejected_count += 1
    assert rejected_count > 150

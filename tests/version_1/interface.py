"""The commands and result objects whose keys and attributes interface.json records."""

import io
import json
from contextlib import redirect_stdout
from pathlib import Path

import certlm
from certlm.cli.main import main

PROBLEM = 'forward = "x"\nx0 = [1]\nx_true = [0]\ny_delta = [0]\ndelta = 0.03\nsigma = 0.5\ntau = 5\n'
ITERATES = [1, 0.5, 0.25, 0.125]

# In execution order: a command may read the output file of an earlier one.
COMMANDS = [
    "solve a.toml",
    "solve absent.toml",
    "verify a.toml --certificate a.cert",
    "verify a.toml refuted.toml",
    "verify",
    "audit a.cert",
    "audit a.cert --step 1",
    "audit a.cert --step 1 --cross-check",
    "audit a.toml --iterates iterates.csv --alphas alphas.csv",
    "audit a.toml --iterates iterates.csv --step 1",
    "regress a.toml --baseline baseline.json --update",
    "regress changed.toml --baseline baseline.json",
    "sweep a.toml --delta 0.03 --workers 1",
    "report a.cert --tables tables",
    "report a.sweep.jsonl --tables tables",
]


def write_input_files():
    Path("a.toml").write_text(PROBLEM)
    Path("refuted.toml").write_text(PROBLEM + "M = 0.5\n")
    Path("changed.toml").write_text(PROBLEM + 'M = 2\nname = "a"\n')
    Path("iterates.csv").write_text("x\n" + "".join(f"{x}\n" for x in ITERATES))
    Path("alphas.csv").write_text("alpha\n1\n1\n1\n")


def generate_key_paths(value, prefix=""):
    """Yield the dotted path of every key in the JSON `value`. All elements of a list share the path `prefix[]`."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield f"{prefix}.{key}"
            yield from generate_key_paths(child, f"{prefix}.{key}")
    elif isinstance(value, list):
        for child in value:
            yield from generate_key_paths(child, f"{prefix}[]")


def collect_key_paths(command):
    with redirect_stdout(io.StringIO()) as output:
        main([*command.split(), "--json"])
    return set(generate_key_paths(json.loads(output.getvalue())))


def build_result_objects():
    """Return one instance of each documented result type. Reads the files that COMMANDS write."""
    problem = certlm.load("a.toml")
    verification = certlm.verify(problem)
    run, step = verification.run, verification.run.steps[0]
    iterate_audit = certlm.audit_iterates(problem, ITERATES, [1, 1, 1])
    regression = certlm.regress("changed.toml", "baseline.json")
    sweep = certlm.read_sweep("a.sweep.jsonl")
    return {
        "problem": problem,
        "run": run,
        "step": step,
        "enclosure": step.alpha,
        "check": step.checks["fejer_decrease"],
        "link": step.checks["fejer_decrease"].conclusions[0],
        "verification": verification,
        "hypotheses": verification.hypotheses,
        "lemma": verification.lemmas["fejer_decrease"],
        "audit": certlm.audit("a.cert"),
        "partial audit": certlm.audit("a.cert", 1),
        "cross-check": certlm.cross_check(step),
        "iterate audit": iterate_audit,
        "audited step": iterate_audit.steps[0],
        "audited point": iterate_audit.points[0],
        "drift": iterate_audit.drifts[1],
        "regression": regression,
        "alarm": regression.alarms[0],
        "sweep": sweep,
        "sweep point": sweep.points[0],
    }

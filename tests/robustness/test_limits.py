"""Small files that exceed a size limit are rejected, in a process with RLIMIT_AS and RLIMIT_CPU set."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.lib import format as npy

import certlm
from certlm import limits

ROOT = Path(__file__).parents[2]
RLIMIT_SCRIPT = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from certlm.cli.main import main
for path in sys.argv[1:]:
    assert main(["solve", path, "--json"]) == 2, path
"""


def build_toml(constants="", **changes):
    keys = {"forward": '"x"', "x0": "[1]", "y_delta": "[0]", "delta": "0.1"} | changes
    return "".join(f"{key} = {value}\n" for key, value in keys.items()) + f"[constants]\n{constants}"


def build_formula_toml(text, constants=""):
    return build_toml(constants, forward=json.dumps(text))


def build_recurrence(first, step):
    """Define a0 = `first` and 40 further constants, each by substituting its predecessor for # in `step`."""
    return f'a0 = "{first}"\n' + "".join(f'a{n + 1} = "{step.replace("#", f"a{n}")}"\n' for n in range(40))


OVERSIZED_INPUTS = {
    "tower": (build_toml(delta='"9**9**9"'), limits.INTEGER_POWER),
    "magnitude": (build_toml(delta='"9**9**7"'), limits.EXPONENT),
    "exponentials": (build_toml(delta='"exp(exp(exp(exp(9))))"'), limits.EXPONENT),
    "typed exponent": (build_toml(delta="1e999999999"), limits.EXPONENT),
    "digits": (build_toml(delta="0." + "1" * 5000), limits.DIGITS),
    "squarings": (build_toml(build_recurrence("3", "# * #"), delta='"a40"'), limits.EXPONENT),
    "convolutions": (build_toml(build_recurrence("[3]", "convolve(#, #)"), delta='"a40"'), limits.EXPONENT),
    "matrix products": (build_toml(build_recurrence("[3]", "[#] @ #"), delta='"a40"'), limits.EXPONENT),
    "doubling convolutions": (
        build_formula_toml("x * sum(a40)", build_recurrence("[1, 1]", "convolve(#, #)")),
        limits.ENTRIES,
    ),
    "doubling lists": (build_formula_toml("x * sum(a40)", build_recurrence("pi", "[#, #]")), limits.ENTRIES),
    "doubling sums": (build_formula_toml("a40 @ x", build_recurrence("eye(1)", "# + #")), limits.SPARSE_TERMS),
    "harmonic exponents": (build_formula_toml("sum(x**cumsum(1 / arange(1, 10**5)))"), limits.EXACT_BITS),
    "long exponents": (build_formula_toml("sum(x**(ones(10**5) * 3**40000))"), limits.EXACT_BITS),
    "many arrays": (
        build_formula_toml("+".join(f"sum(x * ones({10**7 + n}))" for n in range(200))),
        limits.TOTAL_ENTRIES,
    ),
    "unknowns": (build_toml(x0='"sqrt(ones(2 * 10**7))"'), limits.DIMENSION),
    "broadcast": (build_formula_toml("ones(10**6)[:, None] * ones(10**6)"), limits.ENTRIES),
    "repeated rows": (build_formula_toml("ones(10**5)[None, :][zeros(10**5)]"), limits.ENTRIES),
    "dense identity": (build_formula_toml("exp(eye(10**6))"), limits.ENTRIES),
    "mesh": (build_formula_toml("laplacian(10**4, 10**4, 10**4)"), limits.ENTRIES),
    "brackets": (build_formula_toml("exp(" * 150 + "x" + ")" * 150), limits.NESTING),
    "signs": (build_formula_toml("-" * 90_000 + "x"), "nested too deeply"),
    "characters": (build_formula_toml("x" + " + x" * 30_000), limits.FORMULA_CHARACTERS),
    "lists": (build_toml(x0="[" * 10_000 + "]" * 10_000), limits.NESTING),
    "steps": (build_toml(max_steps=10**9), limits.STEPS),
    "head": (build_toml(space='"l2"', x0="0", y_delta=f'"ones({limits.HEAD + 1})"'), limits.HEAD),
    "header": (build_toml(x0='{ file = "header.npy" }'), limits.ENTRIES),
    "cut short": (build_toml(x0='{ file = "short.npy" }'), "truncated"),
    "data bytes": (build_toml(x0='{ file = "holes.csv" }'), limits.FILE_BYTES),
    "many files": (build_toml("".join(f'a{n} = {{ file = "a.npy" }}\n' for n in range(500))), limits.TOTAL_ENTRIES),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_oversized_inputs_are_rejected_within_rlimits(tmp_path):
    for name, shape in (("header", (10**9, 10**9)), ("short", (5000, 5000))):
        with (tmp_path / f"{name}.npy").open("wb") as stream:
            npy.write_array_header_1_0(stream, {"descr": "<f8", "fortran_order": False, "shape": shape})
    np.save(tmp_path / "a.npy", np.zeros(10**6))
    with (tmp_path / "holes.csv").open("wb") as stream:
        stream.truncate(limits.FILE_BYTES + 1)
    for name, (text, _) in OVERSIZED_INPUTS.items():
        (tmp_path / name).write_text(text)
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # each thread reserves address space
    command = [sys.executable, "-c", RLIMIT_SCRIPT, *OVERSIZED_INPUTS]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for (name, (_, cause)), line in zip(OVERSIZED_INPUTS.items(), result.stdout.splitlines(), strict=True):
        assert str(cause) in json.loads(line)["error"], name


def test_repeated_squaring_of_sparse_matrix_ends_at_magnitude_limit(tmp_path):
    """The number of terms would square with each product, but a dense product replaces them."""
    path = tmp_path / "squares.toml"
    path.write_text(build_formula_toml("a40 @ x", build_recurrence("eye(1) + eye(1) + eye(1)", "# @ #")))
    run = certlm.solve(certlm.load(path))
    assert (run.status, run.index) == ("solve-unverified", 0)
    assert str(limits.EXPONENT) in run.reason


def test_rejects_function_above_operation_limit(monkeypatch):
    def iterate_sine(x):
        for _ in range(101):
            x = np.sin(x)
        return x

    monkeypatch.setattr(limits, "OPERATIONS", 100)
    with pytest.raises(certlm.InputError, match="more than 100 operations"):
        certlm.Problem(iterate_sine, x0=1, y_delta=0, delta=1)


def get_limits():
    return {name: value for name, value in vars(limits).items() if name.isupper()}


def test_the_manual_lists_every_limit():
    rows = re.findall(r"(?m)^\| `(\w+)` \| ([\d,]+) \|", (ROOT / "docs/reference/limits.md").read_text())
    assert {name: int(value.replace(",", "")) for name, value in rows} == get_limits()


def test_no_limit_is_unused():
    source = "".join(path.read_text() for path in Path(certlm.__file__).parent.rglob("*.py"))
    assert set(re.findall(r"\blimits\.([A-Z_]+)", source)) == get_limits().keys()

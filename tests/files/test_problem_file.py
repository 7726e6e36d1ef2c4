import random
from decimal import Decimal

import numpy as np
import pytest
from flint import fmpq
from scipy import sparse

from certlm import limits
from certlm.errors import InputError
from certlm.files.problem_file import read_arguments

BASE = 'forward = "A @ x"\nx0 = [0, "1/7"]\ny_delta = [0.1, 2]\ndelta = 1e-400\n'
WITH_FILES = """forward = "A @ x + S @ x"
x0 = [0, 0]
y_delta = { file = "data.csv", column = "Y" }
delta = { file = "one.txt" }
x_gram = { file = "one.txt" }
domain = "x[0] > -1"
max_steps = 7
[constants]
A = { file = "a.npy" }
S = { file = "s.npz" }
"""


@pytest.fixture
def read_problem_text(tmp_path):
    (tmp_path / "data.csv").write_text("t;y\n1;0,1\n2;0,2\n")
    (tmp_path / "one.txt").write_text("0.3\n")
    np.save(tmp_path / "a.npy", np.eye(2))
    sparse.save_npz(tmp_path / "s.npz", sparse.csr_array(np.eye(2)))

    def read_problem_text(text):
        (tmp_path / "decay.toml").write_bytes(text.encode())
        return read_arguments(tmp_path / "decay.toml")

    return read_problem_text


@pytest.mark.parametrize("text", [BASE, "\ufeff" + BASE.replace("\n", "\r\n\r\n")])
def test_decimals_stay_exact(read_problem_text, text):
    numbers = {"x0": [0, "1/7"], "y_delta": [Decimal("0.1"), 2], "delta": Decimal("1e-400")}
    assert read_problem_text(text) == {"name": "decay", "forward": "A @ x", **numbers}


def test_data_paths_are_relative_to_problem_file(read_problem_text):
    arguments = read_problem_text(WITH_FILES)
    assert arguments["y_delta"].tolist() == [fmpq(1, 10), fmpq(1, 5)]
    assert type(arguments["delta"]) is fmpq
    assert arguments["x_gram"].tolist() == [[arguments["delta"]]] == [[fmpq(3, 10)]]
    assert arguments["domain"] == ["x[0] > -1"]
    assert arguments["constants"]["A"].tolist() == arguments["constants"]["S"].toarray().tolist() == [[1, 0], [0, 1]]


def test_referenced_constant_may_share_name_with_setting(read_problem_text):
    assert read_problem_text(BASE.replace("A @", "tau *") + "[constants]\ntau = 2")["constants"] == {"tau": 2}


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("Sigma = 0.5", "did you mean 'sigma'"),
        ("sigma = 0,5", "not valid TOML.*line 5"),
        ("sigma = 1/2", "fractions go in quotes"),
        ("delta = 1", "not valid TOML"),
        ("sigma =\N{NO-BREAK SPACE}0.5", "no-break space"),
        ("title = \u201cA\u201d", "left double quotation mark"),
        ("sigma = true", "sigma: must be a number"),
        ("x_true = [2024-01-02]", "x_true: must be a number"),
        ("max_steps = 1.5", "integer"),
        ("domain = [1]", "inequalities in quotes"),
        ("[constants]\nA = 1\ntau = 3", "move it above"),
        ("[constants]\nA = 1\nmax_step = 3", "move it above"),
        ('[x_true]\nfile = "one.txt"\ntau = 3', "belongs above"),
        ("x_true = { column = 1 }", "names no file"),
        ('x_true = { file = "absent.csv" }', r"x_true: .*absent\.csv: No such file"),
        ('x_true = { file = "data.csv", colum = 1 }', "did you mean 'column'"),
        ('x_true = { file = "data.csv", column = true }', "column must be"),
        ('x_true = { file = "a.npy", skip = 1 }', "only to text"),
        ('x_gram = { file = "s.npz", skip = 1 }', "only to text files"),
        ('x_true = { file = "\\u0000" }', "valid name"),
        ("tau = 1e99999999999999999999999", "limit"),
        pytest.param("tau = " + "1" * 5000, "limit", id="digits"),
        pytest.param("tau = " + "[" * 150 + "]" * 150, "limit", id="nested"),
        pytest.param("tau = " + "[" * 100_000, "limit", id="recursion"),
        pytest.param("a." * 100_000 + "a = 1", "limit", id="dotted"),
        pytest.param("#" * limits.PROBLEM_FILE_BYTES, "limit", id="bytes"),
    ],
)
def test_error_names_file_and_cause(read_problem_text, extra, message):
    with pytest.raises(InputError, match=rf"decay\.toml: .*{message}"):
        read_problem_text(BASE + extra)


@pytest.mark.parametrize("line", BASE.splitlines())
def test_error_names_missing_key(read_problem_text, line):
    with pytest.raises(InputError, match=f"{line.split()[0]} is missing"):
        read_problem_text(BASE.replace(line, ""))


def test_fuzzed_files_give_arguments_or_an_input_error(read_problem_text):
    rng, outcomes = random.Random(4), set()
    replacement_tokens = [
        "",
        "[]",
        "{}",
        "true",
        "nan",
        "-1",
        "1.5",
        "07:00:00",
        '""',
        "[[1], {}]",
        "{a = 1}",
        *"[]{}\"'.,=\n\0\\",
    ]
    for _ in range(2000):
        tokens = rng.choice([BASE, WITH_FILES]).replace("\n", " \n ").split(" ")
        for _ in range(rng.randint(1, 2)):
            tokens[rng.randrange(len(tokens))] = rng.choice(rng.choice([replacement_tokens, tokens]))
        try:
            outcomes.add(type(read_problem_text(" ".join(tokens))))
        except InputError:
            outcomes.add(InputError)
    assert outcomes == {dict, InputError}

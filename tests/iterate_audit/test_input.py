import numpy as np
import pytest

import certlm
from certlm import InputError, Verdict, audit_iterates
from tests.iterate_audit.binary64_runs import load_case

ITERATES = [[0, 0], [0.4, 0.1], [0.6, 0.15], [0.7, 0.175]]  # the exact run of weighted-adjoint


class DataFrameStub:
    """Like a pandas DataFrame, it iterates over its column names."""

    def __array__(self, dtype=None, copy=None):
        return np.array(ITERATES)

    def __iter__(self):
        return iter([0, 1])


@pytest.mark.parametrize(
    "convert",
    [list, iter, np.array, np.float32, lambda rows: np.array(rows)[..., None], lambda _: DataFrameStub()],
)
def test_accepts_array_like_iterates(convert):
    audit = audit_iterates(load_case("weighted-adjoint"), convert(ITERATES), [1.25] * 3)
    assert (audit.verdict, audit.index) == (Verdict.PROVED, 3)


def test_npy_values_are_binary_and_csv_values_decimal(tmp_path):
    np.save(tmp_path / "x.npy", ITERATES)
    np.save(tmp_path / "alphas.npy", [1.25] * 3)
    (tmp_path / "x.csv").write_text("a,b\n" + "".join(f"{a},{b}\n" for a, b in ITERATES))
    (tmp_path / "alphas.csv").write_text("1.25\n" * 3)
    binary, decimal = (
        audit_iterates(load_case("weighted-adjoint"), tmp_path / f"x.{suffix}", str(tmp_path / f"alphas.{suffix}"))
        for suffix in ("npy", "csv")
    )
    assert binary.verdict is decimal.verdict is Verdict.PROVED
    assert decimal.steps[0].distance.upper < 1e-40 < 1e-18 < binary.steps[0].distance.lower


def test_rounded_x0_is_accepted_and_its_distance_reported():
    problem = certlm.Problem("x", x0=["1/3"], y_delta=[1], delta="0.1", sigma="0.5", tau=4)
    audit = audit_iterates(problem, ["0.333333", "0.666667"])
    assert audit.verdict is Verdict.PROVED
    assert float(audit.drifts[0].distance) == pytest.approx(1e-6 / 3)


@pytest.mark.parametrize(
    ("iterates", "options", "message"),
    [
        ([], {}, "from 1 to"),
        (np.empty((0, 2)), {}, "from 1 to"),
        (None, {}, "from 1 to"),
        ({0: [0, 0]}, {}, "from 1 to"),
        (np.transpose(ITERATES), {}, "2 rows of 4, but x0 has 2 entries; .* transpose"),
        ([[0, 0.4], [0, 0.1]], {}, "first column"),
        ([[0, 0], [1, 2, 3]], {}, "row 1 of the iterates has 3 entries"),
        (np.zeros((3, 2, 2)), {}, "a vector is needed"),
        (np.array([[0, 0], [1, np.nan]]), {}, "row 1: .*finite"),
        ([[0, 0], [np.inf, 1]], {}, "row 1: .*finite"),
        ([[0, 0], [1j, 1]], {}, "not a real number"),
        (np.ma.masked_equal(ITERATES, 0.6), {}, "row 2: .*masked"),
        (ITERATES[1:], {}, "first iterate is not x0"),
        ("absent.npy", {}, "absent.npy: No such file"),
        (ITERATES, {"alphas": [1, 1]}, "2 alphas for 3 steps"),
        (ITERATES, {"alphas": []}, "0 alphas for 3 steps"),
        (ITERATES, {"alphas": [1, 0, 1]}, "alpha 1 is not positive"),
        (ITERATES, {"alphas": [1, np.nan, 1]}, "alphas: .*finite"),
        (ITERATES, {"fraction": 0}, "fraction must be"),
        (ITERATES, {"steps": 3}, "0 to 2"),
        (ITERATES, {"sigmma": 0.5}, "unknown option"),
    ],
)
def test_rejects_invalid_input(iterates, options, message):
    with pytest.raises(InputError, match=message):
        audit_iterates(load_case("weighted-adjoint"), iterates, **options)


def test_rejects_l2_problem():
    problem = certlm.Problem("2**-k * x", space="l2", x0="0", y_delta=[1], delta="0.1", sigma="0.5", tau=4)
    with pytest.raises(InputError, match="on l2 cannot be audited"):
        audit_iterates(problem, [[0]])


def test_integer_first_row_of_csv_is_data(tmp_path):
    (tmp_path / "x.csv").write_text("0\n0.5\n0.75\n")
    (tmp_path / "alphas.csv").write_text("1\n1.0\n")
    problem = certlm.Problem("x", x0=[0], y_delta=[1], delta="0.1", sigma="0.5", tau=4)
    audit = audit_iterates(problem, tmp_path / "x.csv", tmp_path / "alphas.csv")
    assert (audit.verdict, audit.index) == (Verdict.PROVED, 2)

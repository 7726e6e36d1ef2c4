"""NIST's nonlinear regression datasets as certlm problems. The files stay outside the repository."""

import csv
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

MAX_STEPS = 5000

_SATURATION = "x[0] * (1 - exp(-x[1] * t))"
_CHWIRUT = "exp(-x[0] * t) / (x[1] + x[2] * t)"
_CUBICS = "(x[0] + x[1] * t + x[2] * t**2 + x[3] * t**3) / (1 + x[4] * t + x[5] * t**2 + x[6] * t**3)"
_GAUSS = "x[0] * exp(-x[1] * t) + x[2] * exp(-(t - x[3])**2 / x[4]**2) + x[5] * exp(-(t - x[6])**2 / x[7]**2)"
_LANCZOS = "x[0] * exp(-x[1] * t) + x[2] * exp(-x[3] * t) + x[4] * exp(-x[5] * t)"

# The parameters are x; the predictors are t and, for Nelson, u.
FORMULAS = {
    "Bennett5": "x[0] * (x[1] + t)**(-1 / x[2])",
    "BoxBOD": _SATURATION,
    "Chwirut1": _CHWIRUT,
    "Chwirut2": _CHWIRUT,
    "DanWood": "x[0] * t**x[1]",
    "ENSO": "x[0] + x[1] * cos(2 * pi * t / 12) + x[2] * sin(2 * pi * t / 12)"
    " + x[4] * cos(2 * pi * t / x[3]) + x[5] * sin(2 * pi * t / x[3])"
    " + x[7] * cos(2 * pi * t / x[6]) + x[8] * sin(2 * pi * t / x[6])",
    "Eckerle4": "(x[0] / x[1]) * exp(-0.5 * ((t - x[2]) / x[1])**2)",
    "Gauss1": _GAUSS,
    "Gauss2": _GAUSS,
    "Gauss3": _GAUSS,
    "Hahn1": _CUBICS,
    "Kirby2": "(x[0] + x[1] * t + x[2] * t**2) / (1 + x[3] * t + x[4] * t**2)",
    "Lanczos1": _LANCZOS,
    "Lanczos2": _LANCZOS,
    "Lanczos3": _LANCZOS,
    "MGH09": "x[0] * (t**2 + t * x[1]) / (t**2 + t * x[2] + x[3])",
    "MGH10": "x[0] * exp(x[1] / (t + x[2]))",
    "MGH17": "x[0] + x[1] * exp(-t * x[3]) + x[2] * exp(-t * x[4])",
    "Misra1a": _SATURATION,
    "Misra1b": "x[0] * (1 - (1 + x[1] * t / 2)**(-2))",
    "Misra1c": "x[0] * (1 - (1 + 2 * x[1] * t)**(-0.5))",
    "Misra1d": "x[0] * x[1] * t * (1 + x[1] * t)**(-1)",
    "Nelson": "x[0] - x[1] * t * exp(-x[2] * u)",
    "Rat42": "x[0] / (1 + exp(x[1] - x[2] * t))",
    "Rat43": "x[0] / (1 + exp(x[1] - x[2] * t))**(1 / x[3])",
    "Roszman1": "x[0] - x[1] * t - atan(x[2] / (t - x[3])) / pi",
    "Thurber": _CUBICS,
}


class ExpectedRun(NamedTuple):
    """A line of expected.csv; sigma and tau are decimals as typed."""

    dataset: str
    start: int
    sigma: str
    tau: str
    status: str
    index: int  # type: ignore[assignment]


class Dataset(NamedTuple):
    """The numbers of a .dat file, as typed."""

    x0: list[str]
    response: list[str]
    predictors: list[list[str]]
    residual_sum_of_squares: str
    response_is_log: bool
    certified_values: list[str]


def get_data_directory() -> Path:
    return Path(os.environ.get("CERTLM_NIST", Path(__file__).resolve().parents[2] / "shared" / "nist"))


def read_expected_runs() -> list[ExpectedRun]:
    with (get_data_directory() / "expected.csv").open(newline="") as file:
        return [
            ExpectedRun(
                line["dataset"], int(line["start"]), line["sigma"], line["tau"], line["status"], int(line["index"])
            )
            for line in csv.DictReader(file)
        ]


def read_dataset(dataset: str, start: int) -> Dataset:
    header, _, table = (get_data_directory() / f"{dataset}.dat").read_text().rpartition("Data:")
    response, *predictors = map(list, zip(*(line.split() for line in table.strip().splitlines()[1:]), strict=True))
    x0 = [starts[start - 1] for starts in re.findall(r"^\s*b\d+ =\s+(\S+)\s+(\S+)", header, re.MULTILINE)]
    (squares,) = re.findall(r"Residual Sum of Squares:\s+(\S+)", header)
    certified_values = re.findall(r"^\s*b\d+ =\s+\S+\s+\S+\s+(\S+)", header, re.MULTILINE)
    return Dataset(x0, response, predictors, squares, "log[y]" in header, certified_values)


def build_problem_arguments(dataset: str, start: int) -> dict[str, Any]:
    """Keyword arguments of certlm.Problem, all but sigma and tau."""
    data = read_dataset(dataset, start)
    return {
        "forward": FORMULAS[dataset],
        "x0": data.x0,
        "y_delta": [f"log({y})" for y in data.response] if data.response_is_log else data.response,
        "delta": f"sqrt({data.residual_sum_of_squares})",
        "constants": dict(zip("tu", data.predictors, strict=False)),
        "max_steps": MAX_STEPS,
    }


def build_verify_arguments(dataset: str) -> dict[str, Any]:
    """Start 2, with the certified values as x_true and a delta just above their residual norm."""
    arguments = build_problem_arguments(dataset, 2)
    return arguments | {"x_true": read_dataset(dataset, 2).certified_values, "delta": f"1.001 * {arguments['delta']}"}

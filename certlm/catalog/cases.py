"""Each case declares its expected results. A case with a dropped hypothesis passes by being refuted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from certlm import catalog
from certlm.api.lemma_checks import LemmaChecks, check_step
from certlm.api.solve import create_run, verify
from certlm.core.graph.constants import create_scalar
from certlm.core.verdicts.lemma_checks import LEMMAS
from certlm.modeling.problem import Problem
from certlm.results.verification import Verification
from certlm.solver.settings import Settings


@dataclass(frozen=True)
class Case:
    name: str
    purpose: str
    result: Callable[[], Verification | LemmaChecks]
    # The keys: status, index, verdict; a hypothesis; a lemma, for its conclusion; a link, refuted if it is anywhere.
    expected: dict[str, Any]


# F(x) = x meets every hypothesis, with x_n = 2**-n and alpha = 1.
_PARAMETERS: dict[str, Any] = {"delta": "1e-6", "sigma": "1/2", "tau": 5, "M": 1, "c": "1/100"}
_BASE: dict[str, Any] = _PARAMETERS | {"forward": "x", "x0": 1, "x_true": 0, "y_delta": 0, "radius": 2}
_BASE_STEP: dict[str, Any] = _PARAMETERS | {"T": [[1]], "r": -1, "e": 1, "e0": 1, "noise": 0}
_DISCONNECTED_DOMAIN = "(x - 0.4) * (x - 0.6) > 0"


def _verify_problem(name: str) -> Verification:
    return verify(catalog.load_problem(name))


def _bind_run(max_precision: int | None = None, **changes: Any) -> Callable[[], Verification]:
    return lambda: verify(Problem(**_BASE | changes), max_precision=max_precision)


def _bind_step(**changes: Any) -> Callable[[], LemmaChecks]:
    return lambda: check_step(**_BASE_STEP | changes)


def _verify_zero_noise() -> Verification:
    """Problem rejects delta = 0, so delta is replaced in the compiled instance."""
    instance = replace(Problem(**_BASE, max_steps=200).instance, delta=create_scalar(0))
    return Verification(create_run(instance, Settings()))


def _expect_refuted(*names: str, **expected: Any) -> dict[str, Any]:
    return dict.fromkeys(names, "refuted") | expected


def _expect_status(status: str, index: int, **expected: Any) -> dict[str, Any]:
    return {"status": status, "index": index, **expected}


_ALL_PROVED = {"status": "discrepancy", "verdict": "proved", **dict.fromkeys(LEMMAS, "proved")}
_DERIVED: dict[str, Any] = {"M": None, "c": None, "radius": None}
_RANK_DEFICIENT: dict[str, Any] = {"forward": "[x[0], 0]", "x0": 0, "x_true": 3, "y_delta": [3, 4], "delta": 4}
_RANK_DEFICIENT |= {"tau": "9/8", **_DERIVED}
_NEARLY_SINGULAR: dict[str, Any] = {"forward": "[[1, 1], [1, 1 + 2**-40]] @ x", "x0": [0, 0], "x_true": [1, -1]}
_NEARLY_SINGULAR |= {"y_delta": [0, "-2**-40"], "delta": "2**-60", "M": 3}
_FAR_START: dict[str, Any] = {"forward": "[x[0], x[0]**2]", "x0": 0, "x_true": "1/8", "y_delta": ["1/8", "19/192"]}
_FAR_START |= {"delta": "1/12", "sigma": "3/5", "tau": "7/4", "radius": "1/4", "M": 2, "c": 1}
_DECAY: dict[str, Any] = {"forward": "x[0] * exp(-x[1] * [0, 0.5, 1, 1.5, 2, 3])", "x0": [1, 1], "x_true": [2, "0.7"]}
_DECAY |= {"y_delta": None, "noise": "3e-4 * (-1)**arange(6)", "delta": "1e-3", "sigma": "0.7", "tau": 2, **_DERIVED}

# fmt: off
CASES = [
    *(Case(name, "the theorem holds", partial(_verify_problem, name), _ALL_PROVED) for name in catalog.NAMES),

    Case("monotone-run", "the error falls, though the theorem fails", _bind_run(**_DECAY),
         _expect_refuted("start", "verdict", status="discrepancy", T3a="proved", T11="proved")
         | dict.fromkeys(LEMMAS[:4], "proved")),

    Case("discrepancy-tie", "R = tau delta exactly", _bind_run(sigma="3/5", tau=3, delta="81/3125"),
         _ALL_PROVED | {"index": 5}),
    Case("domain-failure", "a step leaves U",
         _bind_run(forward="1 / x", domain="x > 0", x_true="1/5", y_delta=5, **_DERIVED),
         _expect_status("domain-failure", 1)),
    Case("budget-exhausted", "one step too few", _bind_run(max_steps=17), _expect_status("budget-exhausted", 17)),
    Case("forcing-unavailable", "no forcing root", _bind_run(**_RANK_DEFICIENT),
         _expect_status("forcing-unavailable", 0)),
    Case("floor-tie", "no root, by an exact tie", _bind_run(**_RANK_DEFICIENT, sigma="4/5"),
         _expect_status("forcing-unavailable", 0)),
    Case("solve-unverified", "64 bits are too few", _bind_run(64, **_NEARLY_SINGULAR),
         _expect_status("solve-unverified", 0)),
    Case("zero-noise", "delta = 0: no stop", _verify_zero_noise,
         _expect_status("budget-exhausted", 200, fejer_decrease="proved", delta="refuted")),

    Case("no-noise-bound", "drops |noise| <= delta", _bind_run(x0=0, y_delta=1, delta="1/100"),
         _expect_refuted("noise", "R3", "range_bound", "fejer_decrease")),
    Case("past-the-stop", "drops R > tau delta", _bind_step(r=1, e=0, e0=0, noise=1, delta=1),
         _expect_refuted("range_bound")),
    Case("small-tau", "drops tau sigma > 1", _bind_run(x0="-1/4", y_delta=1, delta=1, tau="9/8"),
         _expect_refuted("start", "T3a")),
    Case("false-cone", "drops the cone", _bind_run(forward="x**2", M=10, delta="1e-9"),
         _expect_refuted("cone", "R4", "range_bound", "T8", "T13", index=34)),
    Case("false-M", "drops |F'| <= M", _bind_run(forward="2 * x"), _expect_refuted("derivative_bound", "alpha_bound")),
    Case("far-start", "drops the bound on e0 in tau", _bind_run(**_FAR_START),
         _expect_refuted("T1c", "forcing_existence", T1b="proved", T1d="proved", status="forcing-unavailable")),
    Case("q-above-1", "drops the bound on e0 in sigma", _bind_run(c=1, x0="3/10", tau=9, delta="1e-3"),
         _expect_refuted("T1d", "T13", T1b="proved", T1c="proved", index=6)),
    Case("ball-leaves-U", "drops the ball in U", _bind_run(domain=_DISCONNECTED_DOMAIN),
         _expect_status("domain-failure", 1, domain="refuted")),
    Case("small-ball", "drops e0 < radius", _bind_run(domain=_DISCONNECTED_DOMAIN, radius="1/8"),
         _expect_refuted("T1b", "T2b", domain="proved", status="domain-failure")),
    Case("large-delta", "delta > delta_0: the bound of T10", _bind_run(delta=1),
         _expect_status("discrepancy", 0, T13="proved", verdict="proved")),
    Case("gamma-1", "drops gamma > 1", _bind_step(T=[[1], [0]], r=[3, 4], e=-3, noise=None, sigma="4/5", gamma=1),
         _expect_refuted("gamma", "forcing_existence")),
    Case("zero-residual", "drops r != 0", _bind_step(r=0, e=0, h=0, alpha=2),
         _expect_refuted("residual", "alpha_bound")),
    Case("no-range-condition", "drops the range condition", _bind_step(r=1, e=0),
         _expect_refuted("range", "fejer_decrease")),
    Case("large-alpha", "drops the forcing rule", _bind_step(alpha=9, h="-1/10", r_next="-9/10"),
         _expect_refuted("E6", "alpha_bound", "T7b", "T8")),
    Case("small-alpha", "drops the forcing rule", _bind_step(alpha="1/100", h="-100/101", r_next="-1/101"),
         _expect_refuted("E6", "fejer_decrease", "F7", "T7a")),
    Case("inexact-step", "drops the exact minimizer", _bind_step(alpha=1, h="-3/2"),
         _expect_refuted("E1", "F1a", "fejer_decrease", "T3a", forcing="proved")),
]
# fmt: on

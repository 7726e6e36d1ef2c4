"""The lemma checkers on a user's own T, r, e and constants, with no run."""

from collections.abc import Iterator
from typing import Any

from certlm.core.arithmetic.precision import use_precision
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic, Node
from certlm.core.problem.compiled import INPUT_PRECISION
from certlm.core.verdicts.lemma_checks import Checks
from certlm.core.verdicts.standalone_checks import CONSTANT_NAMES, check_residual_sequence, check_single_step
from certlm.errors import InputError
from certlm.modeling.compilation.field_values import parse_constant, parse_constant_vector
from certlm.modeling.problem import Problem
from certlm.results.table import Renderable, Table, render_check
from certlm.results.verification import Verification
from certlm.solver.adaptive_precision import certify_run
from certlm.solver.settings import Settings
from certlm_lemmas import Check

_NONNEGATIVE_NAMES = ("delta", "c", "M", "e0", "radius", "initial_misfit")
_INNER_PRODUCT_NAMES = ("x_weights", "y_weights", "x_gram", "y_gram")


class LemmaChecks(Renderable, Checks):
    """The checks by the lemmas' names."""

    def render_blocks(self) -> Iterator[str | Table]:
        return (block for check in self.values() for block in render_check(check))


def list_checks(result: Verification | LemmaChecks) -> list[Check]:
    if isinstance(result, Verification):
        return [check for lemma in result.lemmas.values() for check in lemma.checks.values()]
    return list(result.values())


def check_step(T: Any, r: Any, *, sigma: Any, **arguments: Any) -> LemmaChecks:
    """The lemmas for one matrix T and residual r. M and c are assumed; a missing input gives not-applicable.

    Vectors: e = x - x_true, noise = y_delta - y, r_next, h. Numbers: alpha, gamma, tau, delta, c, M, e0, radius.
    Inner products: as for Problem. Without h and alpha, the exact step is certified and used.
    """
    matrix = parse_constant("T", T)
    if matrix.ndim != 2:
        raise InputError(f"T must be a matrix, not of the shape {matrix.shape}")
    rows, columns = matrix.shape
    sizes = {"e": columns, "h": columns, "noise": rows, "r_next": rows, **dict.fromkeys(("alpha", *CONSTANT_NAMES), 1)}
    spaces = {name: arguments.pop(name) for name in _INNER_PRODUCT_NAMES if name in arguments}
    nodes = _parse_arguments({"sigma": sigma, **arguments}, sizes)
    if ("h" in nodes) != ("alpha" in nodes):
        raise InputError("give both h and alpha, or neither")
    # One step of the linear problem T x = r from 0, with a delta so small that only r = 0 stops it.
    problem = Problem(
        lambda x: matrix @ x,
        x0=[0] * columns,
        y_delta=r,
        delta="2**-65000",
        sigma=sigma,
        max_steps=int("h" not in nodes),
        **spaces,
    )
    settings = Settings(precision=INPUT_PRECISION, arithmetic="flint")
    return LemmaChecks(check_single_step(certify_run(problem.instance, settings), nodes))


def check_stopping_bound(residuals: Any, *, initial_misfit: Any, **arguments: Any) -> Check:
    """N <= B for a run that stopped with the residual norms R_0, ..., R_N. `initial_misfit` is |F(x0) - y|.

    Numbers: sigma, tau, delta, c, M, e0, radius. The hypotheses on F are assumed.
    """
    nodes = _parse_arguments(
        {"initial_misfit": initial_misfit, **arguments}, dict.fromkeys(("initial_misfit", *CONSTANT_NAMES), 1)
    )
    for name in ("sigma", "initial_misfit"):
        if name not in nodes:
            raise InputError(f"{name} is missing")
    _reject_negative("residuals", norms := parse_constant_vector("residuals", residuals))
    return check_residual_sequence(norms, nodes)


def _parse_arguments(arguments: dict[str, Any], sizes: dict[str, int]) -> dict[str, Node]:
    if unknown := [name for name in arguments if name not in sizes]:
        raise InputError(f"unknown argument {unknown[0]!r}; the others are {', '.join(sizes)}")
    nodes = {name: parse_constant_vector(name, value) for name, value in arguments.items() if value is not None}
    for name, node in nodes.items():
        if node.size != sizes[name]:
            raise InputError(f"{name} must have {sizes[name]} entries, not {node.size}")
        if name in _NONNEGATIVE_NAMES:
            _reject_negative(name, node)
    return nodes


def _reject_negative(name: str, node: Node) -> None:
    """No lemma has a premise for the sign of a norm or of a bound on one."""
    with use_precision(INPUT_PRECISION):
        if any(element < 0 for element in EvaluationContext(Arithmetic.BALL)[node]):
            raise InputError(f"{name} must not be negative")

"""Checks the stored formula against the certified graph. A formula is parsed, and never executed."""

from typing import Any, NamedTuple

from certlm.core.graph.node import Node, sort_topologically
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.problem.source import NamedConstant, ProblemSource
from certlm.core.spaces.l2.asymptotics import K
from certlm.errors import InputError
lazy from certlm.modeling.compilation.complex_data import pair_components
lazy from certlm.modeling.compilation.formula_parser import normalize_formula
lazy from certlm.modeling.problem import Problem
lazy from certlm.modeling.tracing.traced_array import TracedArray, TracedSparseMatrix, combine_components
lazy from certlm.sweeps.serialization import TracedFunction


class SourceCheck(NamedTuple):
    is_checked: bool
    statement: str


def check_source(instance: CompiledProblem) -> SourceCheck:
    """Nodes are interned, so two graphs are equal exactly if their roots are one object."""
    source = instance.source
    if source is None:
        return SourceCheck(False, "The certificate holds no formula.")
    if source.formula is None:
        return SourceCheck(False, "F was traced from a Python function. Its name is only a label; the graph defines F.")
    texts, names = (source.formula, *source.domain), [constant.name for constant in source.constants]
    try:
        is_unambiguous = len(set(names)) == len(names) and all(normalize_formula(text) == text for text in texts)
        if is_unambiguous and _list_roots(_compile_source(source, instance)) == _list_roots(instance):
            return SourceCheck(True, "With these constants, the formula compiles to the certified graph.")
    except InputError:
        pass
    return SourceCheck(False, "The stored formula does not compile to the certified graph. Nothing is proved about it.")


def _list_roots(instance: CompiledProblem) -> list[Node]:
    return [instance.equation.forward, *(instance.functions or instance).constraints]


def _restore_constant(constant: NamedConstant) -> Any:
    if constant.terms:
        return TracedSparseMatrix(constant.terms, constant.shape)
    return combine_components([TracedArray(node, constant.shape) for node in constant.components])


def _compile_source(source: ProblemSource, instance: CompiledProblem) -> CompiledProblem:
    """The data are those of `instance`, since the shape of x in a formula can depend on their size."""
    assert source.formula is not None
    fields: dict[str, Any]
    if (equation := instance.equation) is not instance:
        nodes = {name: getattr(equation, name) for name in ("x0", "y_delta", "noise", "x_true")}
        fields = {name: _restore_term(node) for name, node in nodes.items() if node is not None}
        fields["space"] = "l2" if instance.functions is None else "functions"
        if (functions := instance.functions) is not None:
            fields |= {"x_norm": functions.x_norm, "interval": [functions.breakpoints[0], functions.breakpoints[-1]]}
    else:
        data = TracedArray(instance.y_delta, (instance.y_delta.size,))
        fields = {
            "x0": TracedArray(instance.x0, source.x0_shape),
            "x_true": instance.x_true and TracedArray(instance.x_true, source.x0_shape),
            "y_delta": pair_components(data) if source.has_complex_data else data,
        }
    constants = {constant.name: _restore_constant(constant) for constant in source.constants}
    return Problem(source.formula, domain=source.domain, constants=constants, delta=1, **fields).instance


def _restore_term(node: Node) -> Any:
    if K in sort_topologically([node]):
        return TracedFunction(node, (K,))
    return TracedArray(node, (node.size,))

"""Serialization of problems for worker processes. The serialized form contains no user code."""

import dataclasses
import io
import pickle
from typing import Any

from certlm.core.graph.node import Node, sort_topologically, substitute_nodes
from certlm.core.spaces.l2.asymptotics import K, X
from certlm.modeling.compilation.complex_data import pair_components
from certlm.modeling.problem import Problem
from certlm.modeling.tracing.traced_array import BaseArray, TracedArray


@dataclasses.dataclass(frozen=True)
class TracedFunction:
    """A picklable substitute for a user's function: it returns the traced graph."""

    graph: Node
    variables: tuple[Node, ...]
    is_complex: bool = False

    def __call__(self, *arguments: TracedArray) -> BaseArray:
        node = substitute_nodes(self.graph, {old: new.node for old, new in zip(self.variables, arguments, strict=True)})
        vector = TracedArray(node, (node.size,))
        return pair_components(vector) if self.is_complex else vector


def serialize_arguments(problem: Problem) -> dict[str, Any]:
    """The keyword arguments that reconstruct `problem`."""
    arguments = {field.name: getattr(problem, field.name) for field in dataclasses.fields(problem) if field.init}
    instance = problem.instance
    for name, value in arguments.items():
        if callable(value) and instance.discretization.is_exact:
            arguments[name] = TracedFunction(instance.forward, (instance.x,), problem.has_complex_data)
        elif callable(value) and instance.functions is not None:
            arguments[name] = TracedArray(graph := getattr(instance.equation, name), (graph.size,))
        elif callable(value):
            arguments[name] = TracedFunction(getattr(instance.equation, name), (X, K) if name == "forward" else (K,))
    return arguments | {"constants": dict(problem.constants or {})}


def pickle_job(value: Any) -> bytes:
    """The result is sent to a worker, and is never stored in a file."""
    _Pickler(stream := io.BytesIO()).dump(value)
    return stream.getvalue()


class _Pickler(pickle.Pickler):
    """Pickles a node as a constructor call, so that it is interned again, and after its inputs, to avoid recursion."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.visited: set[Node] = set()

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, Node):
            return NotImplemented
        *dependencies, _ = sort_topologically([value], lambda node: () if node in self.visited else node.inputs)
        self.visited.update(dependencies, [value])
        return _restore_node, (dependencies, type(value), value.arguments)


def _restore_node(dependencies: list[Node], node_type: Any, arguments: tuple[Any, ...]) -> Any:
    return node_type(*arguments)

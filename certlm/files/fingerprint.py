"""Hashes of problems, which sweep files and baselines store. They must not change between releases."""

import dataclasses
import hashlib
from collections.abc import Container
from typing import Any

import numpy as np

from certlm.core.graph.matrix_functions import MatrixMultiply
from certlm.core.graph.node import Node, sort_topologically
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.spaces.base import HilbertSpace
from certlm.core.spaces.l2.discretization import SequenceProblem

# The fields of format version 1, in hash order. Never add a name here.
_VERSION_1_FIELDS: dict[type, tuple[str, ...]] = {
    CompiledProblem: (
        *("forward", "constraints", "x_space", "y_space", "x0", "y_delta", "delta", "sigma", "tau", "max_steps"),
        *("x_true", "radius", "M", "c", "error_bound", "name", "title", "sequence"),
    ),
    SequenceProblem: ("forward", "x0", "y_delta", "noise", "x_true"),
}
_PRESENTATION_FIELDS = ("x_shape", "source")  # they do not affect a run


def _list_field_values(record: Any, excluded: Container[str] = ()) -> list[Any]:
    """The version 1 values, then (name, value) for each newer field that differs from its default."""
    names = next(names for record_type, names in _VERSION_1_FIELDS.items() if isinstance(record, record_type))
    newer_names = sorted(
        field.name
        for field in dataclasses.fields(record)
        if field.name not in (*names, *_PRESENTATION_FIELDS) and getattr(record, field.name) != field.default
    )
    return [
        getattr(record, name) if name in names else (name, getattr(record, name))
        for name in (*names, *newer_names)
        if name not in excluded
    ]


def compute_input_fingerprint(instance: CompiledProblem) -> str:
    """Excludes the name, the title and, on l2, the head size."""
    head_fields = instance.discretization.build_fields()
    return compute_fingerprint(_list_field_values(instance, ("name", "title", *head_fields)))


def compute_fingerprint(*values: Any) -> str:
    """A hash of graphs, spaces, compiled problems and plain values, which is the same in every process."""
    digests: dict[Node, str] = {}

    def compute_digest(value: Any) -> str:
        if isinstance(value, Node):
            for node in sort_topologically([value], lambda node: () if node in digests else node.inputs):
                if isinstance(node, MatrixMultiply) and node not in digests:  # as the graph of format version 1
                    digests[node] = compute_digest(node.expand_rows())
                elif node not in digests:
                    digests[node] = compute_digest((node.fingerprint_name, node.arguments))
            return digests[value]
        if isinstance(value, HilbertSpace):
            return compute_digest((value.dimension == "infinite", value.gram_product))
        if dataclasses.is_dataclass(value):
            return compute_digest(_list_field_values(value))
        if isinstance(value, np.ndarray) and value.dtype != object:
            content = repr((value.dtype.str, value.shape)).encode() + value.tobytes()
        elif isinstance(value, np.ndarray):
            content = repr(value.tolist()).encode()
        else:
            content = repr(list(map(compute_digest, value)) if isinstance(value, tuple | list) else value).encode()
        return hashlib.sha256(content).hexdigest()[:32]

    return compute_digest(values)

"""Unknowns that stay equal along the whole exact run from x0, and so have equal columns of T."""

from collections.abc import Hashable, Iterable

import numpy as np

from certlm.core.arithmetic.vector import Indices
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.indexing import Gather, broadcast_node
from certlm.core.graph.node import Arithmetic, Node, sort_topologically, substitute_nodes
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.spaces.diagonal import DiagonalSpace


def find_distinct_columns(instance: CompiledProblem) -> list[Node]:
    """One column of T for each class of unknowns that stay equal. Raises NotRationalError if x0 is irrational.

    Within a class, x0 and the weights of X are equal, and the graphs of the columns are equal wherever the unknowns
    are. A step is W^-1 T^t times a vector, so it keeps them equal.
    """
    x, space, context = instance.x, instance.x_space, EvaluationContext(Arithmetic.EXACT)
    if not isinstance(space, DiagonalSpace):
        return instance.columns
    classes = _find_representatives(
        zip(context[instance.x0], context[broadcast_node(space.weights, x.size)], strict=True)
    )
    gathers = [node for node in sort_topologically(instance.columns) if isinstance(node, Gather) and x in node.inputs]
    while True:
        replacements: dict[Node, Node] = {node: Gather(x, classes[node.indices]) for node in gathers}
        columns = [substitute_nodes(column, replacements) for column in instance.columns]
        refined = _find_representatives(zip(classes.tolist(), columns, strict=True))
        if np.array_equal(refined, classes):
            return [instance.columns[index] for index in np.unique(classes)]
        classes = refined


def _find_representatives(keys: Iterable[Hashable]) -> Indices:
    """For each key, the index of its first occurrence."""
    first_indices: dict[Hashable, int] = {}
    return np.array([first_indices.setdefault(key, index) for index, key in enumerate(keys)], np.intp)

"""Merges the paths through the Python branches of a function into one graph."""

from collections.abc import Iterator, Sequence
from itertools import chain, starmap
from typing import NamedTuple

import numpy as np

from certlm.core.graph.constants import ONE, Constant
from certlm.core.graph.elementwise import Add, add_nodes, multiply_nodes
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.indexing import Concatenate, sum_elements
from certlm.core.graph.node import Node
from certlm.core.graph.piecewise import blend_nodes, complement_mask
from certlm.errors import InputError
from certlm.modeling.compilation.field_values import check_defined, flatten_vector
from certlm.modeling.tracing.branches import BranchRecorder, Condition
from certlm.modeling.tracing.guards import build_nonzero_mask, guard_graph, is_defined_off_kinks
from certlm.modeling.tracing.traced_array import TracedArray

MAX_PATHS = 256  # each one adds a copy of the graph


class Path(NamedTuple):
    """The function equals `output` at every x that meets all `conditions`."""

    conditions: tuple[Condition, ...]
    output: Node


def create_path(recorder: BranchRecorder, output: TracedArray) -> Path:
    """The conditions and the output are pruned together, before guards hide their constant elements."""
    if not recorder.conditions:
        return Path((), flatten_vector(output))
    *masks, node = check_defined(Concatenate(*recorder.conditions, output.node)).inputs
    outcomes = (condition.outcomes for condition in recorder.conditions.values())
    return Path(tuple(map(Condition, masks, outcomes, strict=True)), node)


def _build_match(condition: Condition, mask: Node) -> Node:
    """The scalar mask of the points at which `mask` has the recorded outcomes."""
    if mask.size == 1:
        return mask if condition.outcomes[0] else complement_mask(mask)
    mismatches = blend_nodes(Constant(np.array(condition.outcomes, float)), complement_mask(mask), mask)
    return complement_mask(build_nonzero_mask(sum_elements(mismatches)))


def _combine_common_conditions(paths: Sequence[Path]) -> Iterator[Path]:
    """Conditions that every path tests need no guard. They come first, as one vector that the paths share."""
    outcomes_by_path = [dict(path.conditions) for path in paths]
    common = [mask for mask in outcomes_by_path[0] if all(mask in outcomes for outcomes in outcomes_by_path)]
    if len(common) < 2 or not is_defined_off_kinks(vector := Concatenate(*common)):
        yield from paths
        return
    for path, outcomes in zip(paths, outcomes_by_path, strict=True):
        combined = Condition(vector, tuple(chain.from_iterable(map(outcomes.pop, common))))
        yield Path((combined, *starmap(Condition, outcomes.items())), path.output)


def merge_paths(paths: Sequence[Path]) -> Node:
    """One graph for disjoint `paths`. On any other path it is undecided, and never outside its domain."""
    if not paths[0].conditions:
        return paths[0].output
    path_masks, terms = [], []
    for path in _combine_common_conditions(paths):
        replacements: dict[Node, Node] = {}
        is_active: Node = ONE
        for condition in path.conditions:
            mask = guard_graph(condition.mask, is_active, replacements)
            is_active = multiply_nodes(is_active, _build_match(condition, mask))
        path_masks.append(is_active)
        terms.append(multiply_nodes(is_active, guard_graph(path.output, is_active, replacements)))
    return Add(ElementwiseFunction("require_branch", add_nodes(path_masks)), add_nodes(terms))


def append_path(paths: Sequence[Path], path: Path) -> list[Path]:
    """`paths` with `path`. Two paths of a deterministic function differ in the outcome of one condition."""
    if path in paths:
        return list(paths)
    if len(paths) == MAX_PATHS:
        raise InputError(f"forward takes more than {MAX_PATHS} paths through its branches, which is the limit")
    if path.output.size != paths[0].output.size:
        raise InputError(f"forward gives {paths[0].output.size} values on one branch and {path.output.size} on another")
    for other in paths:
        pairs = zip(path.conditions, other.conditions, strict=False)
        if not any(left.mask is right.mask and left.outcomes != right.outcomes for left, right in pairs):
            raise InputError("forward is not deterministic: its branches do not depend on x alone")
    return [*paths, path]

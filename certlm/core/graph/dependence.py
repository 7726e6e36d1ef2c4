"""Paths in a graph."""

from certlm.core.graph.node import Node, sort_topologically


def depends_only_through(root: Node, intermediate: Node, source: Node) -> bool:
    """Whether every path from `source` to `root` contains `intermediate`."""
    nodes = sort_topologically([root], lambda node: () if node is intermediate else node.inputs)
    return intermediate is source or source not in nodes

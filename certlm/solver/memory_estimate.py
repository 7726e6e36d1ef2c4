"""A lower estimate of the memory of one attempt, so that a problem that fits is not rejected."""

from certlm.core.graph.indexing import Concatenate, Gather
from certlm.core.graph.node import CONSTANT, sort_topologically
from certlm.core.problem.compiled import CompiledProblem
from certlm.memory import estimate_ball_bytes, require_memory

_CONTEXT_COUNT = 3  # the centre, the enclosure around it, and one direction
_POINTER_BYTES = 8  # Gather and Concatenate share the balls of their inputs


def require_attempt_memory(instance: CompiledProblem, precision: int) -> None:
    ball_bytes = estimate_ball_bytes(precision)
    context_bytes = sum(
        node.size * (_POINTER_BYTES if isinstance(node, Gather | Concatenate) else ball_bytes)
        for node in sort_topologically([instance.forward, *instance.constraints])
        if node.level != CONSTANT
    )
    require_memory(_CONTEXT_COUNT * context_bytes, f"a run at {precision} bits")

"""Runs small problems on the code path of large ones."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

_THRESHOLDS = {
    "certlm.core.arithmetic.limbs.vector.MIN_SIZE": 2,
    "certlm.core.arithmetic.matrix._MIN_LIMB_ENTRIES": 2,
    "certlm.core.graph.sparse_fusion._MIN_ENTRY_COUNT": 2,
    "certlm.core.graph.limb_cost._MIN_SAVING": -(10**9),
    "certlm.core.iteration.state._MIN_LARGE_SIZE": 1,
}


@contextmanager
def treat_problems_as_large(is_matrix_free=True):
    with ExitStack() as stack:
        for name, value in _THRESHOLDS.items():
            stack.enter_context(patch(name, value))
        if is_matrix_free:
            stack.enter_context(patch("certlm.core.problem.compiled.CompiledProblem.uses_dense_jacobian", False))
        yield

"""Extends the graph of a function that branches on x to the points that a run reaches."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from flint import arb

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import BallVector, create_object_array
from certlm.core.graph.constants import Constant
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic
from certlm.core.problem.compiled import INPUT_PRECISION, CompiledProblem
from certlm.core.problem.validation import validate_problem
from certlm.errors import InputError
from certlm.modeling.compilation.paths import Path, append_path, merge_paths
from certlm.modeling.tracing.trace_context import start_trace


class BranchTracer:
    """The paths of one call of solve or verify. `paths[0]` is the path at x0. Methods may raise InputError."""

    def __init__(
        self,
        instance: CompiledProblem,
        paths: Sequence[Path],
        trace: Callable[[BallVector], Path],
        check_path: Callable[[Path, BallVector], None],
    ) -> None:
        self.instance, self._paths, self._trace, self._check_path = instance, list(paths), trace, check_path
        self._merged_count = len(paths)

    def cover_point(self, point: BallVector) -> Path:
        """Record and return the path at `point`. `merge_new_paths` adds it to `instance`."""
        with use_precision(INPUT_PRECISION), start_trace():
            path = self._trace(point)
            if len(paths := append_path(self._paths, path)) > len(self._paths):
                self._check_path(path, point)
        self._paths = paths
        return path

    def create_continuation(self, point: BallVector, max_steps: int) -> CompiledProblem:
        """The problem that starts at the exact `point`, with only the path at that point, which is recorded."""
        forward, x0 = merge_paths([self.cover_point(point)]), Constant(create_object_array(map(arb.fmpq, point)))
        return replace(self.instance, forward=forward, x0=x0, max_steps=max_steps)

    def merge_new_paths(self) -> bool:
        """Return whether `instance` has changed."""
        if self._merged_count == len(self._paths):
            return False
        with use_precision(INPUT_PRECISION), start_trace():
            if self._trace(EvaluationContext(Arithmetic.BALL)[self.instance.x0]) != self._paths[0]:
                raise InputError("forward has changed since the problem was created")
            validate_problem(instance := replace(self.instance, forward=merge_paths(self._paths)))
        self.instance, self._merged_count = instance, len(self._paths)
        return True

"""The vector and operator protocols of certlm_lemmas, on the spaces and linearizations of a problem."""

from dataclasses import dataclass
from typing import Any

from flint import fmpq

from certlm.core.arithmetic.vector import BallVector
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.iteration.state import Linearization
from certlm.core.problem.exact_state import ExactState
from certlm.core.spaces.base import HilbertSpace
from certlm_lemmas import Step
from certlm_lemmas.numbers import Number, sqrt, to_ball


@dataclass(frozen=True, eq=False)
class VectorAdapter:
    """Implements the vector protocol of certlm_lemmas."""

    space: HilbertSpace
    context: EvaluationContext
    elements: BallVector

    def __add__(self, other: VectorAdapter) -> VectorAdapter:
        return VectorAdapter(self.space, self.context, self.elements + other.elements)

    def __sub__(self, other: VectorAdapter) -> VectorAdapter:
        return VectorAdapter(self.space, self.context, self.elements - other.elements)

    def scaled(self, factor: Number) -> VectorAdapter:
        exact = isinstance(factor, fmpq) and isinstance(self.elements[0], fmpq)
        return VectorAdapter(self.space, self.context, self.elements * (factor if exact else to_ball(factor)))

    def dot(self, other: VectorAdapter) -> Any:
        return self.space.dot(self.context, self.elements, other.elements)

    def squared_norm(self) -> Any:
        return self.dot(self)


@dataclass(frozen=True, eq=False)
class OperatorAdapter:
    """Implements the operator protocol of certlm_lemmas for T."""

    point: Linearization | ExactState

    def wrap_x(self, elements: BallVector) -> VectorAdapter:
        return VectorAdapter(self.point.instance.x_space, self.point.context, elements)

    def wrap_y(self, elements: BallVector) -> VectorAdapter:
        return VectorAdapter(self.point.instance.y_space, self.point.context, elements)

    def apply(self, vector: VectorAdapter) -> VectorAdapter:
        return self.wrap_y(self.point.apply(vector.elements))

    def adjoint(self, vector: VectorAdapter) -> VectorAdapter:
        return self.wrap_x(self.point.adjoint(vector.elements))

    def compute_distance_to_start(self, x: BallVector) -> Number:
        return sqrt(self.wrap_x(x - self.point.context[self.point.instance.x0]).squared_norm())

    def build_step(self, vectors: dict[str, BallVector | None], **facts: Any) -> Step:
        """Build the lemma input for the step at `point`. The vectors are h, e, noise and r_next, where known."""
        wrapped: dict[str, Any] = {
            name: self.wrap_x(elements) if name in ("h", "e") else self.wrap_y(elements)
            for name, elements in vectors.items()
            if elements is not None
        }
        return Step(self, self.wrap_y(self.point.residual), **wrapped, **facts)

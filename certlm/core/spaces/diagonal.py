"""Spaces whose inner product is given by weights."""

from typing import Any

from flint import arb

from certlm.core.arithmetic.vector import Array, BallVector, create_filled_vector, is_all_positive
from certlm.core.graph.constants import ONE
from certlm.core.graph.elementwise import multiply_nodes
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import invert_elements
from certlm.core.graph.node import Node
from certlm.core.spaces.base import HilbertSpace
from certlm.errors import InputError


class DiagonalSpace(HilbertSpace):
    """W = diag(`weights`), where `weights` has size 1 or `size`."""

    is_diagonal = True

    def __init__(self, size: int, weights: Node = ONE) -> None:
        if weights.size not in (1, size):
            raise InputError(f"there are {weights.size} weights for {size} entries")
        super().__init__(size)
        self.weights = weights
        self.gram_product = multiply_nodes(weights, self.vector)
        self.gram_solution = self.vector if weights is ONE else multiply_nodes(invert_elements(weights), self.vector)

    def check_inner_product(self, context: EvaluationContext) -> None:
        if not is_all_positive(context[self.weights]):
            raise InputError("weights must be positive")

    def dot(self, context: EvaluationContext, left: BallVector, right: BallVector) -> Any:
        if self.weights.size == 1:
            return context.evaluate_scalar(self.weights) * (left @ right)
        return super().dot(context, left, right)

    def bound_inverse_diagonal(self, context: EvaluationContext) -> Any:
        return self.solve_gram(context, create_filled_vector(self.size, arb(1)))

    def bound_by_row_sums(self, context: EvaluationContext) -> tuple[Array, Array]:
        weights = self.apply_gram(context, create_filled_vector(self.size, arb(1)))
        return weights, weights

"""L2 and H1 of an interval. A vector has one element, which is a model of the function."""

from typing import Any, NoReturn

from flint import arb, fmpq

from certlm.core.arithmetic.rationals import is_within_magnitude_limit
from certlm.core.arithmetic.vector import ZERO, BallVector, create_object_array
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.spaces.base import HilbertSpace
from certlm.core.spaces.functions.model import FunctionModel, create_constant, create_unit_ball
from certlm.core.spaces.functions.polynomial import Partition
from certlm.core.spaces.functions.sobolev import SobolevModel
from certlm.errors import UndecidedError

CELL_COUNT = 128  # results show the means of a function over this many equal cells


class FunctionSpace(HilbertSpace):
    """L2. The transposes of the graph are adjoints in the space's inner product, so W is the identity."""

    dimension, name = "infinite", "L2"
    element_type: Any = FunctionModel

    def __init__(self, partition: Partition) -> None:
        super().__init__(1)
        self.partition = partition

    def __str__(self) -> str:
        return f"{self.name}({self.partition.breakpoints[0]}, {self.partition.breakpoints[-1]})"

    def is_equal(self, other: HilbertSpace) -> bool:
        return isinstance(other, FunctionSpace) and (other.name, other.partition) == (self.name, self.partition)

    def has_exact_element(self, element: Any) -> bool:
        is_member = isinstance(element, self.element_type) and element.partition == self.partition
        return is_member and element.is_exact() and is_within_magnitude_limit(element.abs_upper())

    def check_inner_product(self, context: EvaluationContext) -> None:
        pass

    def bound_inverse_diagonal(self, context: EvaluationContext) -> NoReturn:
        raise UndecidedError(f"{self} has no Gram matrix")

    def bound_by_row_sums(self, context: EvaluationContext) -> NoReturn:
        self.bound_inverse_diagonal(context)

    def dot(self, context: EvaluationContext, left: BallVector, right: BallVector) -> Any:
        return left[0].enclose_inner_product(right[0])

    def norm(self, context: EvaluationContext, vector: BallVector) -> arb:
        """A derivative that is zero by structure is the number 0."""
        if isinstance(element := vector[0], arb):
            return create_constant(self.partition, element).enclose_norm()
        return element.enclose_norm().nonnegative_part()  # type: ignore[no-any-return]

    def dual_norm(self, context: EvaluationContext, vector: BallVector) -> arb:
        return self.norm(context, vector)

    def enclose_unit_ball(self, context: EvaluationContext) -> Any:
        return create_object_array([create_unit_ball(self.partition)])

    def list_cell_midpoints(self) -> list[fmpq]:
        start, length = self.partition.breakpoints[0], self.partition.length
        return [start + length * fmpq(2 * index + 1, 2 * CELL_COUNT) for index in range(CELL_COUNT)]

    def get_visible_elements(self, vector: BallVector) -> BallVector:
        """Cell means, since a ball of L2 bounds no point value."""
        return create_object_array(vector[0].enclose_cell_means(CELL_COUNT))


class SobolevSpace(FunctionSpace):
    name, element_type = "H1", SobolevModel

    def enclose_unit_ball(self, context: EvaluationContext) -> Any:
        return create_object_array([SobolevModel(ZERO, create_constant(self.partition, 0), arb(1))])

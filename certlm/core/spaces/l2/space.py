"""Vectors of l2 as a head of N elements and one element for the tail. docs/theory/sequences.md proves this sound.

A last element m ± r represents every tail within r, in norm, of m times the unit vector N + 1.
"""

from typing import Any

from flint import arb, ctx

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rationals import create_power_of_two
from certlm.core.arithmetic.vector import (
    UNIT,
    BallVector,
    concatenate_vectors,
    create_ball_vector,
    create_filled_vector,
)
from certlm.core.graph.autodiff import build_tangent
from certlm.core.graph.constants import ONE
from certlm.core.graph.elementwise import multiply_nodes
from certlm.core.graph.node import CONSTANT, Arithmetic, Node, sort_topologically
from certlm.core.spaces.diagonal import DiagonalSpace
from certlm.core.spaces.l2.asymptotics import Envelope, TailBoundEvaluator, X, create_constant_envelope
from certlm.errors import InputError, NotRationalError, UndecidedError


class SequenceSpace(DiagonalSpace):
    dimension, first_index = "infinite", 1

    def __str__(self) -> str:
        return "l2"

    def get_visible_elements(self, vector: BallVector) -> BallVector:
        return vector[:-1]  # type: ignore[no-any-return]

    def split_midpoint(self, vector: BallVector) -> tuple[BallVector, BallVector]:
        """s keeps the tail, whose norm then enters the step check only in products with other tails."""
        s, remainder = super().split_midpoint(vector)
        return concatenate_vectors([s[:-1], vector[-1:]]), concatenate_vectors(
            [remainder[:-1], create_filled_vector(1)]
        )


class TailBound(Node):
    """A node of size 1 with the value 0 ± an upper bound on a quantity of the tail."""

    def __init__(self, head: int, *inputs: Node) -> None:
        super().__init__(1, *inputs)
        self.head = head

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        if arithmetic is Arithmetic.EXACT:
            raise NotRationalError
        if arithmetic is Arithmetic.FLOAT:
            return arithmetic.create_zeros(1)
        try:
            with use_precision(max(ctx.prec, 64)):
                return create_ball_vector([UNIT * self.compute_bound(TailBoundEvaluator(self.head), *values)])
        except UndecidedError as reason:
            raise UndecidedError(f"past term {self.head}, {reason}") from None

    def compute_bound(self, evaluator: TailBoundEvaluator, /, *values: Any) -> arb:
        raise NotImplementedError


class TailNorm(TailBound):
    """The tail of the sequence with a given term."""

    fingerprint_name = "TailNorm"

    def __init__(self, term: Node, head: int) -> None:
        super().__init__(head)
        self.term = term

    def compute_bound(self, evaluator: TailBoundEvaluator, /, *values: Any) -> arb:
        return evaluator.bound_norm(evaluator.compute_envelope(self.term))


class Tail(TailBound):
    """With `offset` the tail of x - origin: for order 0 that of F(x) - F(origin), else the norm of F's derivative."""

    fingerprint_name = "Tail"

    def __init__(self, term: Node, origin: Node, head: int, order: int, offset: Node) -> None:
        super().__init__(head, offset)
        self.term, self.origin, self.order = term, origin, order

    def compute_bound(self, evaluator: TailBoundEvaluator, /, *values: Any) -> arb:
        distance: arb = values[0][0].abs_upper()
        x = enclose_neighborhood(evaluator, self.origin, distance)
        if self.order:
            return evaluator.bound_supremum(evaluator.compute_envelope(differentiate_term(self.term, self.order), x))
        # F is differentiable on l2 where its terms are smooth, with two derivatives that are bounded uniformly in k.
        evaluator.compute_envelope(self.term, x)
        slope = evaluator.bound_supremum(evaluator.compute_envelope(differentiate_term(self.term, 1), x))
        evaluator.bound_supremum(evaluator.compute_envelope(differentiate_term(self.term, 2), x))
        return slope * distance

    def build_jvp(self, position: int, tangent: Node) -> Node:
        return multiply_nodes(Tail(self.term, self.origin, self.head, self.order + 1, self.inputs[0]), tangent)

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        return self.build_jvp(position, cotangent)


def enclose_neighborhood(evaluator: TailBoundEvaluator, origin: Node, distance: arb) -> Envelope:
    """Bound each x_k within `distance` of `origin`. The radius is positive even for distance 0, as U is open."""
    offset = create_constant_envelope(UNIT * distance.max(create_power_of_two(-ctx.prec)))
    return evaluator.add(evaluator.compute_envelope(origin), offset)


def differentiate_term(term: Node, order: int) -> Node:
    return differentiate_term(build_tangent(term, X, ONE), order - 1) if order else term


def require_elementwise(term: Node, variables: tuple[Node, ...]) -> None:
    for node in sort_topologically([term], lambda node: () if node.level == CONSTANT else node.inputs):
        if not (node.size == 1 if node.level == CONSTANT else node in variables or node.is_elementwise):
            raise InputError("on l2 a formula gives term k from k and x_k alone, with no sums, indices or arrays")

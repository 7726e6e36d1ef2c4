"""A diagonal problem on l2, and the graphs that represent it for each head size."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from flint import arb

from certlm import limits
from certlm.core.arithmetic.vector import ZERO, Array, BallVector, create_object_array
from certlm.core.graph.constants import Constant, create_scalar, create_zeros
from certlm.core.graph.elementwise import Add, Negate
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.indexing import Concatenate, Gather
from certlm.core.graph.node import CONSTANT, STATE, Arithmetic, Node, Variable, sort_topologically, substitute_nodes
from certlm.core.graph.pruning import UndefinedEntryError, prune_domain
from certlm.core.spaces.base import Discretization, HilbertSpace
from certlm.core.spaces.l2.asymptotics import K, X
from certlm.core.spaces.l2.space import SequenceSpace, Tail, TailBound, TailNorm, require_elementwise
from certlm.errors import InputError, UndecidedError

ZERO_NODE = create_scalar(0)


@dataclass(frozen=True, eq=False)
class SequenceProblem:
    """`forward` is a term graph in K and X. Each other is a term graph in K, or a constant list followed by zeros."""

    forward: Node
    x0: Node
    y_delta: Node | None = None
    noise: Node | None = None
    x_true: Node | None = None

    def __post_init__(self) -> None:
        if (self.y_delta is None) == (self.noise is None) or (self.y_delta is None and self.x_true is None):
            raise InputError("give either y_delta, or x_true and noise")
        reject_tail_nodes(roots := [self.forward, *self._sequences.values()])
        if any(isinstance(node, Variable) and node not in (K, X) for node in sort_topologically(roots)):
            raise InputError("a term depends on a variable other than k and x")
        require_elementwise(self.forward, (K, X))
        if X not in sort_topologically([self.forward]):
            raise InputError("forward must depend on x")
        for name, node in self._sequences.items():
            require_elementwise(get_tail_formula(node), (K,))
            if node.size > limits.HEAD:
                raise InputError(f"{name} lists more than {limits.HEAD} terms, which is the limit")

    @property
    def _sequences(self) -> dict[str, Node]:
        return {name: node for name in ("x0", "y_delta", "noise", "x_true") if (node := getattr(self, name))}

    @property
    def min_head_size(self) -> int:
        return max(2, *(node.size for node in self._sequences.values()))

    def build_fields(self, head: int) -> dict[str, Any]:
        """The fields of a CompiledProblem that depend on the head. Tails are measured from those of x0 and F(x0)."""
        if not self.min_head_size <= head <= limits.HEAD:
            raise InputError(f"the head must have from {self.min_head_size} to {limits.HEAD} terms")
        x, origin = Variable("x", head + 1, STATE), get_tail_formula(self.x0)
        forward = Concatenate(
            prune_head("forward", self.forward, head, Gather(x, np.arange(head))),
            Tail(self.forward, origin, head, 0, Gather(x, np.array([head]))),
        )
        x_true = self.x_true and _build_vector(
            "x_true", self.x_true, head, TailNorm(Add(get_tail_formula(self.x_true), Negate(origin)), head)
        )
        data_name = "noise" if self.noise else "y_delta"
        data = self._sequences[data_name]
        tail = _build_tail_norm(data, head)
        if self.noise is None or x_true is None:
            y_delta = _build_vector(data_name, data, head, Add(tail, self._build_initial_tail(head)))
        else:
            y_delta = Add(substitute_nodes(forward, {x: x_true}), _build_vector(data_name, data, head, tail))
        return {
            "forward": forward,
            "constraints": (),
            "x_space": SequenceSpace(head + 1),
            "y_space": SequenceSpace(head + 1),
            "x0": _build_vector("x0", self.x0, head, ZERO_NODE),
            "y_delta": y_delta,
            "x_true": x_true,
            "sequence": self,
        }

    def _build_initial_tail(self, head: int) -> Node:
        """The tail of F(x0), as F(0) + (F(x0) - F(0))."""
        at_zero = TailNorm(substitute_nodes(self.forward, {X: ZERO_NODE}), head)
        return Add(at_zero, Tail(self.forward, ZERO_NODE, head, 0, _build_tail_norm(self.x0, head)))

    def check_tails(self, head: int) -> None:
        """Prove that the sequences lie in l2, and that past the head F is smooth from x0 to x_true."""
        origin, target = get_tail_formula(self.x0), get_tail_formula(self.x_true or self.x0)
        tails: dict[str, Node] = {name: _build_tail_norm(node, head) for name, node in self._sequences.items()}
        offset = TailNorm(Add(target, Negate(origin)), head) if self.noise else ZERO_NODE
        tails["forward or its first two derivatives"] = Tail(self.forward, origin, head, 0, offset)
        tails["forward at x0"] = self._build_initial_tail(head)
        for name, node in tails.items():
            try:
                EvaluationContext(Arithmetic.BALL)[node]
            except UndecidedError as reason:
                raise InputError(f"the tail of {name} cannot be bounded in l2: {reason}") from None

    def find_initial_head_size(self) -> int:
        """A short head past which every tail is bounded."""
        head = max(16, self.min_head_size)
        while head < limits.HEAD:
            with suppress(InputError):
                self.check_tails(head)
                return head
            head = double_head_size(head)
        return head


class HeadDiscretization(Discretization):
    """The first `head` terms of each sequence, and a bound on the norm of its tail."""

    is_exact, is_diagonal = False, True

    def __init__(self, problem: SequenceProblem, head: int) -> None:
        self.problem, self.head, self.can_refine = problem, head, head < limits.HEAD

    def format_scope(self, X: HilbertSpace, Y: HilbertSpace) -> str:
        return f"the infinite-dimensional problem on l2 (a head of {self.head} terms, and a proved tail)"

    def check_consistency(self, fields: dict[str, Any]) -> bool:
        expected = self.build_fields()
        self.problem.check_tails(self.head)
        spaces = fields["x_space"], fields["y_space"]
        return (
            not fields["constraints"]
            and all(fields[name] is expected[name] for name in ("forward", "x0", "y_delta", "x_true"))
            and all(isinstance(space, SequenceSpace) and space.is_euclidean for space in spaces)
        )

    def build_fields(self, refined: bool = False) -> dict[str, Any]:
        return self.problem.build_fields(double_head_size(self.head) if refined else self.head)

    def enclose_truncation_error(self, vector: BallVector) -> arb:
        return vector[-1]  # type: ignore[no-any-return]

    def remove_truncated_part(self, vector: Array) -> Array:
        return np.append(vector[:-1], create_object_array([ZERO]))

    def get_finite_noise(self) -> Node | None:
        noise = self.problem.noise
        return noise if noise is not None and noise.level == CONSTANT else None

    def explain_refinement_limit(self) -> str:
        return f"the terms decay too slowly for a head of {limits.HEAD} terms, which is the limit"


def double_head_size(head: int) -> int:
    return min(2 * head, limits.HEAD)


def get_tail_formula(sequence: Node) -> Node:
    """The formula that holds past the head."""
    return ZERO_NODE if sequence.level == CONSTANT else sequence


def reject_tail_nodes(roots: list[Node]) -> None:
    if any(isinstance(node, TailBound) for node in sort_topologically(roots)):
        raise InputError("a tail bound is derived from the terms of a sequence, and cannot be given")


def build_head(term: Node, head: int, x: Node = X) -> Node:
    return substitute_nodes(term, {K: Constant(np.arange(1.0, head + 1)), X: x})


def prune_head(name: str, term: Node, head: int, x: Node = X) -> Node:
    """The first terms of the field `name`, after prune_domain."""
    try:
        return prune_domain(build_head(term, head, x))
    except UndefinedEntryError as error:
        raise InputError(f"{name} is not defined at k = {error.index + 1}: {error.reason}") from None


def _build_tail_norm(sequence: Node, head: int) -> Node:
    return TailNorm(get_tail_formula(sequence), head)


def _build_vector(name: str, sequence: Node, head: int, tail: Node) -> Node:
    if sequence.level != CONSTANT:
        return Concatenate(prune_head(name, sequence, head), tail)
    return Concatenate(sequence, *([create_zeros(head - sequence.size)] if head > sequence.size else []), tail)

"""Searches in binary64 for a pair of points with a large cone ratio. The results are untrusted."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise

import numpy as np
from flint import arb, fmpq

from certlm.core.arithmetic.limbs.vector import LimbVector
from certlm.core.arithmetic.vector import Array, BallVector, get_midpoints, to_balls, to_element_array, to_floats
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import CONSTANT, Arithmetic, sort_topologically
from certlm.core.hypotheses.witnesses import bound_cone_ratio, validate_witness
from certlm.core.problem.compiled import DENSE_JACOBIAN_LIMIT, CompiledProblem
from certlm.core.spaces.base import HilbertSpace
from certlm.errors import OutsideDomainError, UndecidedError

type Pair = tuple[Array, Array]
type Score = Callable[[Array, Array], float]

MAX_OFFSET = 1 - 2.0**-20  # the largest relative distance from the centre of the open ball
_NEAR_PAIR_EXPONENT = -40  # log2 of the distance within a near pair, relative to the radius of the ball
_ROUNDING_ERROR = 2.0**-44  # an estimate of the relative error of a binary64 evaluation
_EVALUATION_BUDGET = 5_000_000  # graph elements evaluated in one stage of the search
_NODE_OVERHEAD = 500  # the fixed cost of evaluating a node, in elements
_LARGE_GRAPH_NODES = 1000
_MAX_RUN_STATES = 32
_MAX_SVD_SIZE = 300
EVALUATION_ERRORS = (UndecidedError, OutsideDomainError, ArithmeticError, np.linalg.LinAlgError)


def list_test_directions(size: int) -> list[Array]:
    """Smooth, oscillating and concentrated vectors."""
    index = np.arange(size)
    waves = [np.cos(np.pi * k * (index + 0.5) / size) for k in sorted({0, 1, size // 2})]
    spikes = [index == k for k in sorted({0, size // 2, size - 1})]
    return [shape.astype(float) for shape in (*waves, (-1) ** index, *spikes)]


class FloatModel:
    """F and its derivatives in binary64. Points are offsets from x0; on l2 they are supported on the head."""

    def __init__(self, instance: CompiledProblem) -> None:
        self.instance, self.context = instance, EvaluationContext(Arithmetic.FLOAT)
        self.X, self.Y, self.size = instance.x_space, instance.y_space, instance.x.size
        self.support = np.arange(self.size) < instance.head
        nodes = sort_topologically([instance.forward])
        cost = sum(node.size + _NODE_OVERHEAD for node in nodes if node.level != CONSTANT)
        self.evaluation_limit = _EVALUATION_BUDGET // (cost + 1)
        self.is_large_graph = sum(node.level != CONSTANT for node in nodes) > _LARGE_GRAPH_NODES

    def create_context(self, offset: Array) -> EvaluationContext:
        context = self.context.bind_variables({self.instance.x: self.context[self.instance.x0] + offset})
        if not all((context[node] > 0).all() for node in self.instance.constraints):
            raise OutsideDomainError("an inequality of the domain fails")
        return context

    def compute_norm(self, space: HilbertSpace, vector: Array) -> np.float64:
        return np.sqrt(np.float64(space.dot(self.context, vector, vector)))  # type: ignore[no-any-return]

    def apply_derivative(self, context: EvaluationContext, direction: Array) -> Array:
        return context.evaluate_direction(self.instance.derivative, self.instance.v, direction)

    def compute_jacobian(self, context: EvaluationContext) -> Array:
        """The columns of the head, with rows scaled by the weights of Y if it has any."""
        columns = [self.apply_derivative(context, unit) for unit in np.eye(self.size)[self.support]]
        ones = np.ones(self.Y.size)
        weights = self.Y.apply_gram(self.context, ones) if self.Y.is_diagonal else ones
        return np.array(columns).T * np.sqrt(weights)[:, None]

    @cached_property
    def _orthonormal_basis(self) -> Array:
        gram = np.array([self.X.apply_gram(self.context, unit) for unit in np.eye(self.size)])
        return np.linalg.inv(np.linalg.cholesky(gram)).T

    def list_singular_directions(self, offset: Array) -> list[Array]:
        """Right singular vectors of F', from the least singular value up. Empty if the Jacobian is too costly."""
        head = self.instance.head
        if head <= min(_MAX_SVD_SIZE, max(self.evaluation_limit, DENSE_JACOBIAN_LIMIT)):
            with suppress(*EVALUATION_ERRORS):
                basis = self._orthonormal_basis[:, :head]
                jacobian = self.compute_jacobian(self.create_context(offset)) @ basis[:head]
                if np.isfinite(jacobian).all():
                    vectors = np.linalg.svd(jacobian, full_matrices=len(jacobian) < head).Vh[::-1] @ basis.T
                    return list(
                        vectors if head <= DENSE_JACOBIAN_LIMIT else vectors[[0, 1, 2, head // 4, head // 2, -1]]
                    )
        return []

    def estimate_pair_ratio(self, first: Array, second: Array) -> float:
        """|rem| / (|x - z| |F(x) - F(z)|), reduced by the rounding error so that cancellation scores nothing."""
        with suppress(*EVALUATION_ERRORS):
            at_x, forward, d = self.create_context(first), self.instance.forward, first - second
            change = at_x[forward] - self.create_context(second)[forward]
            error = _ROUNDING_ERROR * self.compute_norm(self.Y, at_x[forward])
            remainder = self.compute_norm(self.Y, change - self.apply_derivative(at_x, d)) - error
            ratio = remainder / (self.compute_norm(self.X, d) * (self.compute_norm(self.Y, change) + error))
            return float(ratio) if 0 < ratio < np.inf else 0.0
        return 0.0

    def estimate_near_ratio(self, offset: Array, direction: Array) -> float:
        """The limit of the pair ratio as z tends to x along d: |F''(x)[d, d]| / (2 |d| |F'(x) d|)."""
        with suppress(*EVALUATION_ERRORS):
            at_direction = self.create_context(offset).bind_variables({self.instance.v: direction})
            curvature = self.compute_norm(self.Y, at_direction[self.instance.second_derivative])
            slope = self.compute_norm(self.Y, at_direction[self.instance.derivative])
            ratio = curvature / (2 * self.compute_norm(self.X, direction) * slope + _ROUNDING_ERROR**2 * curvature)
            return float(ratio) if 0 < ratio < np.inf else 0.0
        return 0.0

    def list_near_candidates(self, offset: Array) -> list[Pair]:
        directions = self.list_singular_directions(offset)
        if not directions or self.size > DENSE_JACOBIAN_LIMIT:
            directions += [direction * self.support for direction in list_test_directions(self.size)]
        return [(offset, direction) for direction in directions]


class ConeSearch:
    """Looks for pairs within `extent` of x0."""

    def __init__(self, instance: CompiledProblem, extent: arb) -> None:
        self.instance, self.model, self.extent = instance, FloatModel(instance), float(extent)
        self.ball_context, self.random = EvaluationContext(Arithmetic.BALL), np.random.default_rng(0)
        self.x0 = to_element_array(self.ball_context[instance.x0])
        self.origin, self.best_ratio = np.zeros(instance.x.size), fmpq(0)
        self.best_pair: Pair | None = None

    def find_best_pair(self, states: Sequence[BallVector], target: arb | None) -> tuple[Pair | None, fmpq]:
        """The best pair and its proved ratio. The ascents run only while a `target` is not exceeded."""
        model, x_true = self.model, self.instance.x_true
        threshold = 0.0 if target is None else float(target)
        with np.errstate(all="ignore"):
            solution = self.origin if x_true is None else self._to_offset(self.ball_context[x_true])
            far = self._select_best(model.estimate_pair_ratio, self._list_run_pairs(states, solution))
            if model.is_large_graph and far[0] > threshold:  # building the second derivative would dominate the cost
                self._confirm_pairs(far)
                if self.best_ratio > arb(threshold):
                    return self.best_pair, self.best_ratio
            candidates = model.list_near_candidates(self.origin)
            candidates += model.list_near_candidates(solution) if solution.any() else []
            near = self._select_best(model.estimate_near_ratio, candidates)
            self._confirm_pairs(far, near)
            if target is not None and not self.best_ratio > target:
                # An ascent rarely gains a factor of 8, so it is short where `target` is farther than that.
                trial_count = min(model.evaluation_limit // 4, 200 if 8 * max(near[0], far[0]) > threshold else 8)
                axes = [self._scale_to_boundary(direction) for _, direction in candidates[: 2 + trial_count // 8]]
                ends = [sign * axis for axis in axes for sign in (1, -1)]
                far_starts = [far[1], *((end, -end) for end in ends)]
                near_starts = [near[1], *((end, near[1][1]) for end in ends)]
                self._confirm_pairs(
                    self._maximize_score(model.estimate_pair_ratio, far_starts, axes, trial_count),
                    self._maximize_score(model.estimate_near_ratio, near_starts, axes, trial_count),
                )
        return self.best_pair, self.best_ratio

    def _confirm_pairs(self, far: tuple[float, Pair], near: tuple[float, Pair] | None = None) -> None:
        """Evaluate in balls each pair whose estimate exceeds the best proved ratio, and keep the best."""
        conversions = [(far, self._to_far_pair), *([(near, self._to_near_pair)] if near else [])]
        for (estimate, offsets), convert in sorted(conversions, key=lambda conversion: -conversion[0][0]):
            if arb(estimate * 0.9999) > self.best_ratio:
                pair = convert(*offsets)
                x, z = (validate_witness(self.instance, point) for point in pair)
                if x and z and (ratio := bound_cone_ratio(self.instance, x, z, self.ball_context)) > self.best_ratio:
                    self.best_pair, self.best_ratio = pair, ratio

    def _list_run_pairs(self, states: Sequence[BallVector], solution: Array) -> list[Pair]:
        """The pairs (x_n, x_true) and (x_n, x_(n+1)) that the proof uses, for evenly spaced n."""
        pairs, steps = [(self.origin, solution), (solution, self.origin)], list(pairwise(states))
        for step in steps[:: 1 + len(steps) // min(_MAX_RUN_STATES, 2 + self.model.evaluation_limit // 8)]:
            current, following = map(self._to_offset, step)
            pairs += [(current, solution), (current, following)]
        return pairs

    @staticmethod
    def _select_best(score: Score, pairs: list[Pair]) -> tuple[float, Pair]:
        return max(((score(*pair), pair) for pair in pairs), key=lambda scored: scored[0])

    def _maximize_score(
        self, score: Score, starts: list[Pair], axes: list[Array], trial_count: int
    ) -> tuple[float, Pair]:
        """Random ascent along `axes`, from the best of the `starts`."""
        best_score, best = self._select_best(score, starts)
        for _ in range(trial_count):
            shift = axes[self.random.integers(len(axes))] * self.random.normal() * 2 ** self.random.uniform(-8, 1)
            first_weight, second_weight = ((1, 0), (0, 1), (1, 1))[self.random.integers(3)]
            pair = self._clip_offset(best[0] + first_weight * shift), self._clip_offset(best[1] + second_weight * shift)
            if (trial_score := score(*pair)) > best_score:
                best_score, best = trial_score, pair
        return best_score, best

    def _scale_to_boundary(self, vector: Array) -> Array:
        return vector * (MAX_OFFSET * self.extent / self.model.compute_norm(self.model.X, vector))

    def _clip_offset(self, offset: Array) -> Array:
        is_inside = self.model.compute_norm(self.model.X, offset) <= MAX_OFFSET * self.extent
        return offset if is_inside else self._scale_to_boundary(offset)

    def _to_offset(self, point: BallVector) -> Array:
        if isinstance(point, LimbVector):  # its conversion to balls would dominate the search
            offset = to_floats(point) - self.model.context[self.instance.x0]
        else:
            offset = to_floats(to_element_array(point) - self.x0)
        return self._clip_offset(offset * self.model.support)

    def _to_point(self, offset: Array) -> Array:
        return get_midpoints(self.x0 + to_element_array(to_balls(offset)))

    def _to_far_pair(self, first: Array, second: Array, /) -> Pair:
        return self._to_point(first), self._to_point(second)

    def _to_near_pair(self, offset: Array, direction: Array, /) -> Pair:
        step = to_element_array(to_balls(np.ldexp(self._scale_to_boundary(direction), _NEAR_PAIR_EXPONENT)))
        return (x := self._to_point(offset)), get_midpoints(x + step)

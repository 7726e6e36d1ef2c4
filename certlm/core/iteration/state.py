"""An enclosure of a state of the exact run, and F with its derivatives on it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flint import arb, arb_mat, ctx

from certlm.core.arithmetic.incremental import IncrementalMap
from certlm.core.arithmetic.limbs.blocks import MAX_PRECISION, REQUIRED_BITS
from certlm.core.arithmetic.limbs.vector import USES_LIMBS
from certlm.core.arithmetic.matrix import stack_rows
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import (
    UNIT,
    BallVector,
    get_midpoints,
    is_all_finite,
    to_balls,
)
from certlm.core.graph.edge_form import has_variable_couplings
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.indexing import Concatenate
from certlm.core.graph.limb_cost import is_faster_in_limbs
from certlm.core.graph.node import Arithmetic, Node, sort_topologically
from certlm.core.iteration.centred_form import DerivativeGraphs
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.spaces.affine_bounds import bound_affine_deviations
from certlm.errors import UndecidedError

# The radii in a version 1 certificate come from the direct form on the graph as stored, which is sometimes narrower.
ALLOWS_CENTRED_FORM = ContextVar("ALLOWS_CENTRED_FORM", default=True)
_MIN_LARGE_SIZE = 400
_MIN_BOUND_PRECISION = 56


def is_large_problem(instance: CompiledProblem) -> bool:
    """Whether the step check uses the centred form. The claims of stored certificates depend on this rule."""
    return instance.discretization.is_exact and max(instance.x_space.size, instance.y_space.size) >= _MIN_LARGE_SIZE


def is_diffusion_problem(instance: CompiledProblem) -> bool:
    """Whether F has a solve in edge form, which the centred form bounds far more tightly at any size."""
    return instance.discretization.is_exact and any(map(has_variable_couplings, sort_topologically([instance.forward])))


def can_use_limbs(instance: CompiledProblem, precision: int) -> bool:
    return precision <= MAX_PRECISION and is_large_problem(instance) and is_faster_in_limbs(instance.fused.forward)


@dataclass(frozen=True, eq=False)
class NormBall:
    """The points within `radius` of `centre` in the norm of X. Both are exact.

    With few unknowns, `shape` narrows it to the points centre + shape^(1/2) u with Euclidean |u| <= 1.
    """

    centre: BallVector
    radius: arb
    shape: arb_mat | None = None


class BallProblem:
    """A problem with its constants as balls, each evaluated at the precision of its first use."""

    def __init__(self, instance: CompiledProblem) -> None:
        self.instance, self.context = instance, EvaluationContext(Arithmetic.BALL)
        self.X, self.Y = instance.x_space, instance.y_space
        self.sigma: arb = self.context.evaluate_scalar(instance.sigma)
        self.threshold: arb = self.context.evaluate_scalar(instance.tau) * self.context.evaluate_scalar(instance.delta)
        self.y_delta = self.context[instance.y_delta]
        self.allows_centred_form = ALLOWS_CENTRED_FORM.get()
        self.affine_deviations = bound_affine_deviations(self.context, instance.forward, instance.x, self.X, rough=True)
        self.unit_box = self.affine_deviations[instance.x]
        if not is_all_finite(self.unit_box):
            raise UndecidedError("the inner product of X is not enclosed tightly enough")
        self.uses_centred_form = (
            not instance.uses_dense_jacobian
            and self.allows_centred_form
            and (is_large_problem(instance) or is_diffusion_problem(instance))
        )
        # Constants are cached, so those of the low-precision bounds need their own context.
        self.bound_context = EvaluationContext(Arithmetic.BALL) if USES_LIMBS.get() else self.context
        self.contexts_by_precision = defaultdict[int, EvaluationContext](lambda: EvaluationContext(Arithmetic.BALL))

    @cached_property
    def fused(self) -> CompiledProblem:
        """The problem that is evaluated. It is built on first use, where the deadline applies."""
        return self.instance.fused if self.allows_centred_form else self.instance

    @cached_property
    def graphs(self) -> DerivativeGraphs:
        return DerivativeGraphs(self.fused)

    @contextmanager
    def use_bound_precision(self, unused_bits: int = 44) -> Iterator[None]:
        """For quantities that are only bounded. Their solves stop `unused_bits` short. FLINT would gain little."""
        is_reduced = USES_LIMBS.get() and self.bound_context is not self.context
        precision = max(_MIN_BOUND_PRECISION, ctx.prec // 4) if is_reduced else ctx.prec
        with use_precision(precision), REQUIRED_BITS.set(precision - unused_bits * is_reduced):
            yield

    def enclose(self, vector: BallVector) -> NormBall:
        centre = get_midpoints(vector)
        return NormBall(centre, self.X.norm(self.context, vector - centre).abs_upper())

    def enclose_start(self) -> NormBall:
        return self.enclose(self.context[self.instance.x0])

    def enclose_elements(self, centre: BallVector, radius: arb) -> BallVector:
        """Balls that contain the elements of every point within `radius` of a point of `centre`."""
        return centre + self.unit_box * radius

    def create_contexts(self, centre: BallVector, radius: arb) -> tuple[EvaluationContext, EvaluationContext]:
        """Evaluation contexts for x = centre, and for every x within `radius` of it."""
        at_centre = self.context.bind_variables({self.instance.x: centre})
        if radius.is_zero():
            return at_centre, at_centre
        return at_centre, self.context.bind_variables(self.enclose_affine_nodes(at_centre, radius))

    def enclose_affine_nodes(self, at_centre: EvaluationContext, radius: arb) -> dict[Node, BallVector]:
        return {node: at_centre[node] + box * radius for node, box in self.affine_deviations.items()}

    @cached_property
    def gram(self) -> arb_mat:
        """The Gram matrix of X. For few unknowns only, as is its inverse."""
        return stack_rows([self.X.apply_gram(self.context, to_balls(unit)) for unit in np.eye(self.X.size)])

    @cached_property
    def inverse_gram(self) -> arb_mat:
        return stack_rows([self.X.solve_gram(self.context, to_balls(unit)) for unit in np.eye(self.X.size)])


class Linearization:
    """F and T = F' for every x in a context. Construction proves that they all lie in U."""

    def __init__(self, model: BallProblem, context: EvaluationContext) -> None:
        self.model, self.instance, self.context = model, model.fused, context
        self._prove_domain()

    def _prove_domain(self) -> None:
        self.value  # noqa: B018 (raises unless every x lies in U)

    @cached_property
    def value(self) -> BallVector:
        return self.instance.evaluate_forward(self.context)

    @cached_property
    def residual(self) -> BallVector:
        return self.model.y_delta - self.value

    @cached_property
    def residual_norm(self) -> arb:
        return self.model.Y.norm(self.context, self.residual)

    def apply(self, vector: BallVector) -> BallVector:
        """T vector"""
        return self.context.evaluate_direction(self.model.graphs.derivative, self.instance.v, vector)

    def apply_transpose(self, vector: BallVector) -> BallVector:
        return self.context.evaluate_direction(self.model.graphs.transpose, self.instance.w, vector)

    def apply_weighted_adjoint(self, vector: BallVector) -> BallVector:
        """W_X T* vector"""
        return self.apply_transpose(self.model.Y.apply_gram(self.context, vector))

    def adjoint(self, vector: BallVector) -> BallVector:
        """T* vector"""
        return self.model.X.solve_gram(self.context, self.apply_weighted_adjoint(vector))

    def enclose_curvature(self) -> BallVector:
        """F''[d, d] for every |d| <= 1."""
        tangents = self.instance.tangents
        bindings = {tangents[node]: box for node, box in self.model.affine_deviations.items() if node in tangents}
        return self.context.bind_variables(bindings)[self.instance.second_derivative]


class CentredLinearization(Linearization):
    """The linearization on a ball, evaluated at the bound precision. Its residual comes from the mean value theorem."""

    def __init__(self, model: BallProblem, at_centre: EvaluationContext, radius: arb) -> None:
        for node in model.affine_deviations:
            at_centre[node]  # cached here, at the working precision
        with model.use_bound_precision(unused_bits=16):  # the derivatives may take differences of these values
            super().__init__(model, model.bound_context.bind_variables(model.enclose_affine_nodes(at_centre, radius)))
        with model.use_bound_precision():
            self.variation = model.graphs.create_variation(self.context, dict(model.affine_deviations))
            self.moved = (self.variation.bound_derivative() * radius).abs_upper()
        self.centre, self._radius = Linearization(model, at_centre), radius
        for values in (self.context.values, at_centre.values):  # large copies, which are cheap to compute again
            for node in [node for node in values if isinstance(node, Concatenate)]:
                del values[node]

    @cached_property
    def residual(self) -> BallVector:
        with self.model.use_bound_precision():
            change = self.variation.enclose_derivative() * self._radius
        return self.centre.residual - change

    @cached_property
    def residual_norm(self) -> arb:
        return widen_residual_norm(self.centre, self.moved)


def widen_residual_norm(centre: Linearization, moved: arb) -> arb:
    norm = centre.residual_norm + UNIT * moved
    return norm if norm >= 0 else norm.nonnegative_part()


class StateEnclosure:
    """An enclosure that is proved to lie in U, with F on it and at its centre. `linearize_state` creates it."""

    def __init__(self, enclosure: NormBall, on_ball: Linearization, at_centre: Linearization) -> None:
        self.model, self.enclosure, self.on_ball, self.at_centre = on_ball.model, enclosure, on_ball, at_centre
        # The search and the step check apply T and its adjoint at the centre to nearly equal vectors.
        self.apply_at_centre = IncrementalMap(at_centre.apply)
        self.apply_weighted_adjoint_at_centre = IncrementalMap(at_centre.apply_weighted_adjoint)

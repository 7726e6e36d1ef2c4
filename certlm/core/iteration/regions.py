"""Lipschitz constants of F and its partial derivatives on a box that contains many states of a run.

For few unknowns. They multiply the radius of a state, so they may be rough. docs/theory/step-check.md derives them.
"""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from flint import arb, arb_mat, ctx

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import UNIT, ZERO, BallVector, is_all_finite, to_list
from certlm.core.graph.autodiff import build_tangents
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.factoring import VectorFactorizer
from certlm.core.graph.moments import build_moments
from certlm.core.graph.node import CONSTANT, Node, sort_topologically
from certlm.core.iteration.state import BallProblem, NormBall, is_large_problem
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.spaces.diagonal import DiagonalSpace
from certlm.errors import OutsideDomainError, UndecidedError

_PRECISION = 64
_MAX_NODE_COUNT = 150  # of F; a deeper graph overestimates on a wide box, and its third derivative is costly
# Relative to the norm of T at the centre: that on the region, and the third-order change of T over one step.
_MAX_NORM_RATIO, _MAX_THIRD_ORDER_RATIO = 2**8, 2**40
_MAX_RELATIVE_RADIUS = arb((1, -72))  # of a state, to the previous step; a wider state needs the sharper bounds
_MIN_DELAY, _MAX_DELAY = 4, 32  # steps before the next attempt to create a region
# The half-widths that are tried, in units of the previous step and of the state, elementwise.
_WIDTH_FACTORS = ((64, 2**-4), (32, 2**-7), (16, 0))


class PartialGraphs:
    """The partial derivatives of F, factored for the centre, and with their tangents for a region."""

    def __init__(self, instance: CompiledProblem) -> None:
        self.instance = instance
        self.pairs = list(instance.second_partials)
        self.rows = [*instance.columns, instance.forward, *instance.second_partials.values()]
        factorizer = VectorFactorizer(instance.forward)
        self.columns = factorizer.factor_vectors(instance.columns)
        self.second_partials = factorizer.factor_vectors(list(instance.second_partials.values()))
        self.moments, first = None, self.columns.basis
        if isinstance(Y := instance.y_space, DiagonalSpace) and not is_large_problem(instance):  # limbs share a scale
            self.moments = build_moments(factorizer, first, self.second_partials.basis[len(first) :], Y.weights)

    @cached_property
    def tangents(self) -> dict[Node, Node]:
        return build_tangents(self.rows, self.instance.x, self.instance.v)


class Region:
    """A box that is proved to lie in U. Otherwise construction raises OutsideDomainError or UndecidedError.

    Between two of its points at a distance of rho, r changes by at most rho times `slope`, T by at most rho times
    `curvature`, and the inner products of `FactoredLinearization` by elements of rho times the two variation matrices.
    """

    def __init__(self, model: BallProblem, graphs: PartialGraphs, box: BallVector, max_norm: arb) -> None:
        """Also raises UndecidedError if the bound on the norm of T exceeds `max_norm`."""
        self.graphs, self.box = graphs, to_list(box)
        instance, Y, n = graphs.instance, model.Y, len(box)
        context = _bind_state(model, box)
        residual = model.y_delta - instance.evaluate_forward(context)
        if not _bound_columns(model, context) <= max_norm:
            raise UndecidedError("the derivative varies too much on the region")
        directional = context.bind_variables({instance.v: model.unit_box})
        norms = [
            Y.norm(context, residual if index == n else context[node]).abs_upper()
            for index, node in enumerate(graphs.rows)
        ]
        slopes = [
            Y.norm(context, directional[graphs.tangents[node]]).abs_upper() if node in graphs.tangents else ZERO
            for node in graphs.rows
        ]
        if not all(map(arb.is_finite, norms + slopes)):
            raise UndecidedError("the derivatives have no finite enclosure on the region")

        def enclose_variation(indices: range) -> arb_mat:
            entries = [(slopes[i] * norms[j] + norms[i] * slopes[j]) * UNIT for i in range(n + 1) for j in indices]
            return arb_mat(n + 1, len(indices), entries)

        self.slope, self.second_slope = slopes[n], sum(slopes[n + 1 :], ZERO)
        self.curvature = sum(map(arb.__mul__, model.unit_box, slopes[:n], strict=True), ZERO).abs_upper()
        self.variation = enclose_variation(range(n + 1))
        self.second_variation = enclose_variation(range(n + 1, len(graphs.rows)))

    def contains_box(self, box: BallVector) -> bool:
        return is_all_finite(box) and all(map(arb.contains, self.box, to_list(box), strict=True))


def _bind_state(model: BallProblem, x: BallVector) -> EvaluationContext:
    return model.contexts_by_precision[ctx.prec].bind_variables({model.instance.x: x})


def _bound_columns(model: BallProblem, context: EvaluationContext) -> arb:
    """The sum of the norms of the columns of T."""
    return sum((model.Y.norm(context, context[node]) for node in model.fused.columns), ZERO).abs_upper()


class EvaluationPlan(NamedTuple):
    """What the states of one run share. `region` need not contain a state, which is tested where it is used."""

    graphs: PartialGraphs
    region: Region | None
    min_bound_precision: int = 0


class EvaluationPlanner:
    """Selects a plan for each state of one run. The choice affects only speed and radii."""

    def __init__(self, model: BallProblem) -> None:
        self._model = model
        # A run that needs many bits has an ill-conditioned step map, whose derivative needs more bits too.
        self._min_bound_precision = min(192, ctx.prec // 3)
        self._region: Region | None = None
        self._next_index, self._delay = _MIN_DELAY, _MIN_DELAY

    @cached_property
    def _graphs(self) -> PartialGraphs | None:
        model = self._model
        if not (model.instance.uses_dense_jacobian and model.allows_centred_form):
            return None
        nodes = sort_topologically([model.fused.forward])
        return PartialGraphs(model.fused) if sum(node.level != CONSTANT for node in nodes) <= _MAX_NODE_COUNT else None

    def select_plan(self, state: NormBall, previous: NormBall, step_length: arb, index: int) -> EvaluationPlan | None:
        """`state` has this index, and is about `step_length` from `previous`."""
        if self._graphs is None:
            return None
        region = self._select_region(self._graphs, state, previous, step_length, index)
        return EvaluationPlan(self._graphs, region, self._min_bound_precision)

    def _select_region(
        self, graphs: PartialGraphs, state: NormBall, previous: NormBall, step_length: arb, index: int
    ) -> Region | None:
        if not state.radius <= _MAX_RELATIVE_RADIUS * step_length:
            return None
        if self._region is not None and self._region.contains_box(state.centre):
            return self._region
        if index < self._next_index:
            return None
        with use_precision(_PRECISION):
            self._region = self._create_region(graphs, state.centre, state.centre - previous.centre, step_length)
        self._delay = min(2 * self._delay, _MAX_DELAY) if self._region is None else _MIN_DELAY
        self._next_index = index + self._delay
        return self._region

    def _create_region(
        self, graphs: PartialGraphs, centre: BallVector, step: BallVector, step_length: arb
    ) -> Region | None:
        model, min_widths = self._model, self._model.unit_box * step_length * 2**-48
        try:
            norm = _bound_columns(model, _bind_state(model, centre))
        except OutsideDomainError, UndecidedError:
            return None
        for step_factor, state_factor in _WIDTH_FACTORS:
            box = centre + (step * (step_factor * UNIT) + centre * (state_factor * UNIT) + min_widths)
            with suppress(OutsideDomainError, UndecidedError):
                region = Region(model, graphs, box, _MAX_NORM_RATIO * norm)
                if region.second_slope * step_length * step_length <= _MAX_THIRD_ORDER_RATIO * norm:
                    return region
        return None

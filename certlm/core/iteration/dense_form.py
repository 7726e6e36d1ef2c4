"""F and its derivatives as matrices, for few unknowns."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import NamedTuple

from flint import arb, arb_mat, ctx

from certlm.core.arithmetic.matrix import BallMatrix, create_matrix_from_rows, to_column_matrix
from certlm.core.arithmetic.precision import round_up_to_words, use_precision
from certlm.core.arithmetic.vector import (
    ZERO,
    BallVector,
    create_ball_vector,
    sqrt_nonnegative,
    to_list,
)
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.moments import Moments
from certlm.core.iteration.regions import EvaluationPlan, PartialGraphs, Region
from certlm.core.iteration.state import BallProblem, Linearization, NormBall, widen_residual_norm
from certlm.core.problem.compiled import GraphEvaluation

_DENSE_BOUND_ACCURACY = 96


class SecondOrderTerms(NamedTuple):
    """What the derivative of the step map depends on, for every x in a ball and every h in a box, with s = r - T h."""

    products: arb_mat  # [T r]^t W_Y [T r], whose last row and column are the gradient and |r|^2
    second_products: arb_mat  # [T r]^t W_Y times the second partial derivatives
    pairs: list[tuple[int, int]]  # the indices of those that are not zero by structure
    along_s: list[arb]  # the inner product of each with s


class DenseLinearization(Linearization):
    """A linearization for few unknowns, as matrices of partial derivatives."""

    def __init__(self, model: BallProblem, context: EvaluationContext) -> None:
        allows_program = model.allows_centred_form
        self._partials = (
            model.fused.evaluate_partials(context) if allows_program else GraphEvaluation(model.fused, context)
        )
        super().__init__(model, context)

    @cached_property
    def column_vectors(self) -> list[BallVector]:
        return self._partials.compute_columns()

    @cached_property
    def second_partial_vectors(self) -> dict[tuple[int, int], BallVector]:
        return self._partials.compute_second_partials()

    @cached_property
    def columns(self) -> BallMatrix:
        """T^t"""
        return create_matrix_from_rows(self.column_vectors, self.model.Y.size)

    @cached_property
    def weighted_columns(self) -> BallMatrix:
        """T^t W_Y"""
        if self.model.Y.is_euclidean:
            return self.columns
        weighted = [self.model.Y.apply_gram(self.context, column) for column in self.column_vectors]
        return create_matrix_from_rows(weighted, self.model.Y.size)

    @cached_property
    def normal(self) -> arb_mat:
        """T^t W_Y T"""
        return self.weighted_columns.multiply_by_transpose(self.columns)

    @cached_property
    def gradient(self) -> BallVector:
        """T^t W_Y r"""
        return self.apply_weighted_adjoint(self.residual)

    @cached_property
    def second_partials(self) -> BallMatrix:
        """One row for each of second_partial_vectors."""
        return create_matrix_from_rows(list(self.second_partial_vectors.values()), self.model.Y.size)

    def apply(self, vector: BallVector) -> BallVector:
        return self.columns.multiply_vector(vector, transposed=True)

    def apply_weighted_adjoint(self, vector: BallVector) -> BallVector:
        return self.weighted_columns.multiply_vector(vector)

    def enclose_curvature(self) -> BallVector:
        """F''[u, v] for every |u| <= 1 and |v| <= 1."""
        products = _enclose_pair_products(self.model.unit_box, self.second_partial_vectors)
        return self.second_partials.multiply_vector(products, transposed=True)

    def bound_curvature(self) -> arb:
        """At least |F''[u, v]| for all unit vectors u and v."""
        return self.model.Y.norm(self.context, self.enclose_curvature())

    def enclose_second_order_terms(self, h: BallVector) -> SecondOrderTerms:
        Y, gradient, pairs = self.model.Y, to_list(self.gradient), list(self.second_partial_vectors)
        rows = [[*row, entry] for row, entry in zip(self.normal.tolist(), gradient, strict=True)]
        products = arb_mat([*rows, [*gradient, self.residual_norm * self.residual_norm]])
        along_r, along_s = (
            to_list(self.second_partials.multiply_vector(Y.apply_gram(self.context, vector)))
            for vector in (self.residual, self.residual - self.apply(h))
        )
        along_columns = self.weighted_columns.multiply_by_transpose(self.second_partials).entries()
        return SecondOrderTerms(products, arb_mat(len(h) + 1, len(pairs), along_columns + along_r), pairs, along_s)


class FactoredLinearization(DenseLinearization):
    """A linearization whose inner products come from those of the basis vectors of `graphs`.

    The first basis is r and that of the columns. The second partial derivatives also need the additional basis.
    """

    def __init__(self, model: BallProblem, context: EvaluationContext, graphs: PartialGraphs) -> None:
        super().__init__(model, context)
        self._graphs, n, self._first_count = graphs, model.X.size, len(graphs.columns.basis) + 1
        self._coefficients = arb_mat(n + 1, self._first_count)  # of the columns of T, and then of r
        self._coefficients[n, 0] = 1
        for (row, column), node in graphs.columns.coefficients.items():
            self._coefficients[row, column + 1] = context.evaluate_scalar(node)
        self._gram = self._compute_gram()
        self._mixed_products = self._coefficients * self._gram
        self.products = self._mixed_products * self._coefficients.transpose()  # [T r]^t W_Y [T r]
        *rows, (*gradient, square) = self.products.tolist()
        self.normal = arb_mat([row[:n] for row in rows])
        self.gradient, self.residual_norm = create_ball_vector(gradient), sqrt_nonnegative(square)

    def _compute_gram(self) -> arb_mat:
        """Of the first basis."""
        Y, vectors = self.model.Y, [self.residual, *(self.context[node] for node in self._graphs.columns.basis)]
        basis = self._weighted_basis = create_matrix_from_rows(vectors, Y.size)
        if not Y.is_euclidean:
            self._weighted_basis = create_matrix_from_rows([Y.apply_gram(self.context, v) for v in vectors], Y.size)
        return self._weighted_basis.multiply_by_transpose(basis)

    def _compute_additional_products(self) -> arb_mat:
        """The inner products of the first basis with the additional basis."""
        vectors = create_matrix_from_rows(self._evaluate_additional_basis(), self.model.Y.size)
        return vectors.multiply_by_transpose(self._weighted_basis).transpose()

    def _compute_additional_squares(self) -> list[arb]:
        return [self.model.Y.dot(self._second_context, v, v) for v in self._evaluate_additional_basis()]

    def _evaluate_additional_basis(self) -> list[BallVector]:
        return [self._second_context[node] for node in self._graphs.second_partials.basis[self._first_count - 1 :]]

    @cached_property
    def _second_context(self) -> EvaluationContext:
        """A copy of the context, for values at a lower precision."""
        return self.model.contexts_by_precision[ctx.prec].bind_variables(dict(self.context.values))

    @cached_property
    def _second_coefficients(self) -> tuple[arb_mat, arb_mat]:
        """Of the second partial derivatives, as columns: in the first basis, and in the additional one."""
        (basis, coefficients), pair_count = self._graphs.second_partials, len(self._graphs.pairs)
        first_count, context = self._first_count, self._second_context
        first, additional = arb_mat(first_count, pair_count), arb_mat(len(basis) + 1 - first_count, pair_count)
        for (pair, index), node in coefficients.items():
            if index + 1 < first_count:
                first[index + 1, pair] = context.evaluate_scalar(node)
            else:
                additional[index + 1 - first_count, pair] = context.evaluate_scalar(node)
        return first, additional

    def compute_second_products(self) -> arb_mat:
        """[T r]^t W_Y times the second partial derivatives."""
        with _use_second_order_precision():
            (first, additional), products = self._second_coefficients, self._compute_additional_products()
        return self._mixed_products * first + self._coefficients * products * additional

    def bound_curvature(self) -> arb:
        """By the triangle inequality over both bases."""
        with _use_second_order_precision():
            (first, additional), squares = self._second_coefficients, self._compute_additional_squares()
        weights = to_column_matrix(_enclose_pair_products(self.model.unit_box, self._graphs.pairs))
        factors = (first * weights).entries() + (additional * weights).entries()
        squares = [self._gram[i, i] for i in range(self._first_count)] + squares
        terms = (
            factor.abs_upper() * square.abs_upper().sqrt() for factor, square in zip(factors, squares, strict=True)
        )
        return sum(terms, ZERO)

    def enclose_second_order_terms(self, h: BallVector) -> SecondOrderTerms:
        return _create_second_order_terms(self.products, self.compute_second_products(), self._graphs.pairs, h)


class MomentLinearization(FactoredLinearization):
    """The inner products of the bases come from `moments`."""

    def __init__(self, model: BallProblem, context: EvaluationContext, graphs: PartialGraphs, moments: Moments) -> None:
        self._moments = moments
        super().__init__(model, context, graphs)

    def _compute_gram(self) -> arb_mat:
        self.context.values[self._moments.residual] = self.residual
        return arb_mat(self._first_count, self._first_count, to_list(self.context[self._moments.gram]))

    def _compute_additional_products(self) -> arb_mat:
        entries = [] if self._moments.mixed is None else to_list(self._second_context[self._moments.mixed])
        return arb_mat(self._first_count, len(entries) // self._first_count, entries)

    def _compute_additional_squares(self) -> list[arb]:
        return [] if self._moments.squares is None else to_list(self._second_context[self._moments.squares])


def _linearize_factored(model: BallProblem, context: EvaluationContext, graphs: PartialGraphs) -> FactoredLinearization:
    if graphs.moments is None:
        return FactoredLinearization(model, context, graphs)
    return MomentLinearization(model, context, graphs, graphs.moments)


class RegionBounds(NamedTuple):
    """The points within `radius` of `centre`, all of which lie in `region`."""

    centre: FactoredLinearization
    region: Region
    radius: arb

    @property
    def model(self) -> BallProblem:
        return self.centre.model

    def enclose_second_order_terms(self, h: BallVector) -> SecondOrderTerms:
        products = self.centre.products + self.region.variation * self.radius
        second_products = self.centre.compute_second_products() + self.region.second_variation * self.radius
        return _create_second_order_terms(products, second_products, self.region.graphs.pairs, h)


def _use_second_order_precision() -> AbstractContextManager[None]:
    """The derivative of the step map is less sensitive to the second partial derivatives than to T."""
    return use_precision(round_up_to_words(2 * ctx.prec / 3))


def _enclose_pair_products(box: BallVector, pairs: Iterable[tuple[int, int]]) -> BallVector:
    """The weights of the second partial derivatives in F''[u, v], for u and v in `box`."""
    return create_ball_vector(box[i] * box[j] * (1 + (i != j)) for i, j in pairs)


def _create_second_order_terms(
    products: arb_mat, second_products: arb_mat, pairs: list[tuple[int, int]], h: BallVector
) -> SecondOrderTerms:
    along_s = (arb_mat(1, len(h) + 1, [*to_list(-h), 1]) * second_products).entries()
    return SecondOrderTerms(products, second_products, pairs, along_s)


class CentredDenseLinearization(Linearization):
    """The linearization on a ball, for few unknowns. The step check needs only `centre` and `bounds`.

    `bounds` covers the ball at `bound_precision`: through the region of `plan` if that contains the ball, and otherwise
    by an evaluation. `context` covers it at the working precision, and is evaluated only on demand.
    """

    def __init__(self, model: BallProblem, enclosure: NormBall, plan: EvaluationPlan | None = None) -> None:
        at_centre, on_ball = model.create_contexts(enclosure.centre, enclosure.radius)
        self._min_bound_precision = 0 if plan is None else plan.min_bound_precision
        self.centre: DenseLinearization
        self.bounds: DenseLinearization | RegionBounds
        if plan is not None and (region := plan.region) is not None and region.contains_box(on_ball[model.instance.x]):
            self.centre = _linearize_factored(model, at_centre, plan.graphs)
            self.bounds, slope = RegionBounds(self.centre, region, enclosure.radius), region.slope
        else:
            linearize = DenseLinearization if plan is None else partial(_linearize_factored, graphs=plan.graphs)
            self.centre = linearize(model, at_centre)
            is_reduced = self.bound_precision < ctx.prec
            constants = model.contexts_by_precision[self.bound_precision] if is_reduced else model.context
            with use_precision(self.bound_precision):
                boxes = model.enclose_affine_nodes(at_centre, enclosure.radius)
                self.bounds = linearize(model, constants.bind_variables(dict(boxes)))
                slope = sqrt_nonnegative((model.inverse_gram * self.bounds.normal).trace())
        self.moved = (slope * enclosure.radius).abs_upper()
        super().__init__(model, on_ball)

    @cached_property
    def bound_precision(self) -> int:
        lost_bits = max(0, ctx.prec - self.centre.residual_norm.rel_accuracy_bits())
        required_bits = max(_DENSE_BOUND_ACCURACY + lost_bits, ctx.prec // 8, self._min_bound_precision)
        return min(ctx.prec, round_up_to_words(required_bits))

    def bound_curvature(self) -> arb:
        """At least |F''[u, v]| on the ball, for all unit vectors u and v."""
        if isinstance(self.bounds, RegionBounds):
            return self.bounds.region.curvature
        with use_precision(self.bound_precision):
            return self.bounds.bound_curvature()

    def _prove_domain(self) -> None:
        """`bounds` has proved it."""

    @cached_property
    def residual_norm(self) -> arb:
        return widen_residual_norm(self.centre, self.moved)

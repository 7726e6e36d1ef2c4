"""Proofs that no forcing root exists: the distance from r to the range of T is at least sigma |r|."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from flint import arb, ctx, fmpq, fmpq_mat

from certlm import limits
from certlm.core.arithmetic.matrix import solve_verified, stack_rows, to_column_matrix
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import (
    UNIT,
    ZERO,
    BallVector,
    bound_max_abs,
    compare_elements,
    create_ball_vector,
    create_filled_vector,
    get_midpoints,
    is_all_finite,
    replace_elements,
    to_balls,
)
from certlm.core.graph.autodiff import build_tangent, build_tangents, find_affine_nodes
from certlm.core.graph.constants import create_unit_vector, create_zeros
from certlm.core.graph.dependence import depends_only_through
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.monomials import find_spanning_nodes
from certlm.core.graph.node import CONSTANT, Arithmetic, Node, sort_topologically
from certlm.core.iteration.function_exclusion import exclude_root_on_functions
from certlm.core.iteration.state import BallProblem, Linearization, StateEnclosure
from certlm.core.iteration.symmetry import find_distinct_columns
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.problem.exact_state import ExactState
from certlm.errors import NotRationalError, OutsideDomainError, RankDeficiencyError, UndecidedError

_MAX_ELIMINATED_COLUMNS = 32
_DIAGNOSIS_BITS, _MIN_SEPARATION_BITS = 192, 4096
_SEPARATION_WORK = 1 << 24  # graph elements times bits


def prove_no_forcing_root(point: Linearization) -> bool:
    """Whether it is proved, for every x of the point, that no alpha meets the forcing rule."""
    if point.instance.functions is not None:
        return exclude_root_on_functions(point)
    target = point.model.sigma * point.residual_norm
    if _exceeds_zero_row_distance(point, target):
        return True
    if not point.instance.discretization.is_exact:
        return False
    return any(_excludes_root(point, span) for span in _generate_spanning_sets(point.instance))


def _excludes_root(point: Linearization, span: list[Node]) -> bool:
    with suppress(UndecidedError, OutsideDomainError):  # a node that F does not contain may be undefined
        target = point.model.sigma * point.residual_norm
        return _exceeds_span_distance(point, [point.context[node] for node in span], target)
    return False


def _exceeds_zero_row_distance(point: Linearization, target: arb) -> bool:
    """If u vanishes outside the zero rows of T, then W^-1 u is orthogonal to the range of T."""
    Y, context = point.model.Y, point.context
    zero_rows = compare_elements(np.equal, point.apply(create_filled_vector(point.model.X.size, UNIT)))
    midpoints = get_midpoints(Y.apply_gram(context, point.residual))
    u = replace_elements(create_filled_vector(len(midpoints)), zero_rows, midpoints[zero_rows])
    size = Y.dual_norm(context, u)
    return bool(size > 0 and u @ point.residual >= target * size)


def prove_no_root_at_rational_state(model: BallProblem, state: ExactState) -> bool:
    """The same, with the rational nodes of F evaluated exactly, so that a difference that vanishes is exactly 0."""
    values: dict[Node, BallVector] = {model.instance.x: to_balls(state.x)}
    for node in sort_topologically([model.instance.forward]):
        if node.level != CONSTANT and all(operand.level == CONSTANT or operand in values for operand in node.inputs):
            with suppress(NotRationalError):
                values[node] = to_balls(state.context[node])
    return prove_no_forcing_root(Linearization(model, model.context.bind_variables(values)))


def prove_no_root_by_symmetry(point: Linearization) -> bool:
    """The same, but only for the state of the exact run from x0 that `point` encloses."""
    instance = point.instance
    if not instance.discretization.is_exact or instance.x.size > _MAX_ELIMINATED_COLUMNS:
        return False
    with suppress(NotRationalError):
        if len(columns := find_distinct_columns(instance)) < instance.x.size:
            return _excludes_root(point, columns) or _excludes_root(point, find_spanning_nodes(columns))
    return False


def diagnose_rank_deficiency(state: StateEnclosure) -> None:
    """Raise RankDeficiencyError if dependent columns seem to leave no root, at any precision. This proves nothing."""
    point, instance, centre = state.on_ball, state.model.instance, state.enclosure.centre
    is_narrow = state.enclosure.radius <= bound_max_abs(centre) * arb((1, -_DIAGNOSIS_BITS))
    is_small = instance.discretization.is_exact and instance.x.size <= _MAX_ELIMINATED_COLUMNS
    if not (is_narrow and is_small and ctx.prec >= _DIAGNOSIS_BITS):
        return
    basis, _ = _eliminate_columns([point.context[column] for column in instance.columns])
    target = point.model.sigma * point.residual_norm
    if len(basis) == instance.x.size or not _exceeds_span_distance(point, basis, target):
        return
    element_count = sum(node.size for node in sort_topologically(instance.columns))
    with use_precision(min(limits.PRECISION, max(ctx.prec, _MIN_SEPARATION_BITS, _SEPARATION_WORK // element_count))):
        context = EvaluationContext(Arithmetic.BALL).bind_variables({instance.x: _merge_close_elements(state)})
        with suppress(UndecidedError, OutsideDomainError):
            if len(_eliminate_columns([context[column] for column in instance.columns])[0]) > len(basis):
                return  # the columns are merely close, so more precision separates them
    raise RankDeficiencyError(
        f"F' seems rank deficient (rank {len(basis)} with {instance.x.size} unknowns), and then no forcing root exists;"
        " the dependence of its columns is not proved"
    )


def _merge_close_elements(state: StateEnclosure) -> BallVector:
    """The centre, with magnitudes made equal to each other or to 0 where the enclosure does not separate them."""
    centre, elements = state.enclosure.centre, list[arb]()
    for value, ball in zip(centre, state.model.enclose_elements(centre, 2 * state.enclosure.radius), strict=True):
        candidates = (ZERO, *elements, *(element.neg(exact=True) for element in elements))
        elements.append(next(filter(ball.contains, candidates), value))
    return create_ball_vector(elements)


def _estimate_spread(vector: BallVector) -> arb:
    """The ratio of the second largest magnitude to the largest."""
    *_, second, largest = sorted([ZERO, ZERO, *map(_get_min_magnitude, vector)])
    return (second / largest).mid() if largest > 0 else arb(1)


def _get_min_magnitude(element: arb) -> arb:
    return element.abs_lower() if element.is_finite() else ZERO


def _eliminate_columns(vectors: list[BallVector]) -> tuple[list[BallVector], bool]:
    """Return a well-scaled basis by Gaussian elimination, and whether its span is proved to contain `vectors`."""
    basis, is_complete = list[tuple[int, BallVector]](), True
    for vector in sorted(vectors, key=_estimate_spread):  # the reverse order cancels in sharply peaked columns
        remainder = vector
        for index, other in basis:  # other[index] encloses 1, so the pivot row becomes exactly 0
            remainder = replace_elements(
                remainder - other * remainder[index], np.array([index]), create_filled_vector(1)
            )
        magnitudes = list(map(_get_min_magnitude, remainder))
        if magnitudes[index := max(range(len(remainder)), key=magnitudes.__getitem__)] > 0:
            basis.append((index, remainder / remainder[index]))
        else:
            is_complete &= bool(compare_elements(np.equal, remainder).all())
    return [vector for _, vector in basis], is_complete


def _exceeds_span_distance(point: Linearization, vectors: list[BallVector], target: arb) -> bool:
    """Scaling and elimination leave the span unchanged, and keep the normal equations well conditioned."""
    vectors = [vector for vector in vectors if not compare_elements(np.equal, vector).all()]
    if not vectors:
        return bool(point.residual_norm >= target)
    if len(vectors) >= point.model.Y.size or not all(map(is_all_finite, vectors)):
        return False
    scaled = [vector * (1 / bound_max_abs(vector)).mid() for vector in vectors]
    if (distance := _compute_squared_distance(point, scaled)) is not None and distance < target * target:
        return False
    if distance is not None and distance >= target * target:
        return True
    if len(vectors) > _MAX_ELIMINATED_COLUMNS:
        return False
    basis, is_complete = _eliminate_columns(vectors)
    distance = _compute_squared_distance(point, basis) if is_complete else None
    return distance is not None and bool(distance >= target * target)


def _compute_squared_distance(point: Linearization, vectors: list[BallVector]) -> arb | None:
    """From the residual to the span of `vectors`, or None unless they are proved independent."""
    Y, context = point.model.Y, point.context
    weighted = stack_rows([Y.apply_gram(context, vector) for vector in vectors])
    products = weighted * to_column_matrix(point.residual)
    solution = solve_verified(weighted * stack_rows(vectors).transpose(), products)
    if solution is None:
        return None
    return point.residual_norm * point.residual_norm - (products.transpose() * solution)[0, 0]


def _generate_spanning_sets(instance: CompiledProblem) -> Iterator[list[Node]]:
    """Sets of vectors whose span contains the range of T. Only the graph can prove linear dependence, not balls."""
    forward, x = instance.forward, instance.x
    max_size = min(x.size, forward.size)
    small_nodes = [node for node in sort_topologically([forward]) if node.level != CONSTANT and node.size < max_size]
    for source in [x, *small_nodes[-100:]]:
        if source.size <= limits.DENSE_SOLVE and depends_only_through(forward, source, x):
            units = [create_unit_vector(source.size, index) for index in range(source.size)]
            columns = [build_tangent(forward, source, u) for u in _select_pivot_directions(forward, source, units)]
            yield columns
            if 1 < len(columns) <= _MAX_ELIMINATED_COLUMNS and len(span := find_spanning_nodes(columns)) < len(columns):
                yield span


def _select_pivot_directions(root: Node, source: Node, units: list[Node]) -> list[Node]:
    """Where `root` depends on `source` only through a rational linear map, that map's pivot columns suffice."""
    affine = find_affine_nodes(root, source)
    nodes = sort_topologically([root], lambda node: () if node in affine else node.inputs)
    boundary = [node for node in nodes if node in affine]
    if (
        source not in boundary
        and boundary
        and sum(node.size for node in boundary) * len(units) <= 16 * limits.EXACT_ENTRIES
    ):
        with suppress(NotRationalError):
            images = [_compute_exact_image(boundary, build_tangents(boundary, source, unit)) for unit in units]
            reduced, rank = fmpq_mat(images).transpose().rref()
            return [units[next(j for j, entry in enumerate(row) if entry != 0)] for row in reduced.tolist()[:rank]]
    return units


def _compute_exact_image(nodes: list[Node], derivatives: dict[Node, Node]) -> list[fmpq]:
    context = EvaluationContext(Arithmetic.EXACT)
    return [value for node in nodes for value in context[derivatives.get(node) or create_zeros(node.size)]]

"""Tensor contractions."""

import math
import string
from functools import partial
from typing import Any

import numpy as np

from certlm.core.graph.constants import Constant
from certlm.core.graph.elementwise import Multiply
from certlm.core.graph.indexing import gather_elements, scatter_add
from certlm.core.graph.node import check_size
from certlm.errors import InputError
from certlm.modeling.operations.complex_operations import apply_bilinear
from certlm.modeling.operations.reductions import compute_sum
from certlm.modeling.tracing.assignment import assign_elements
from certlm.modeling.tracing.registry import register_function
from certlm.modeling.tracing.traced_array import BaseArray, TracedArray, resolve_values, to_array, wrap_result
from certlm.modeling.tracing.values import contains_traced

type Operand = tuple[Any, str]  # an array, and one letter for each of its axes

_DENSE_FRACTION = 0.25  # of nonzero elements, above which a constant operand is multiplied as a dense matrix


def _parse_subscripts(subscripts: str, arrays: list[Any]) -> tuple[list[str], str]:
    """The labels of the operands and of the result, with letters in place of the ellipsis."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(arrays):
        raise InputError(f"einsum has subscripts for {len(terms)} operands, not {len(arrays)}")
    counts = [array.ndim - len(term.replace("...", "")) for term, array in zip(terms, arrays, strict=True)]
    ellipsis = "".join(sorted(set(string.ascii_letters) - set(subscripts)))[: max(counts)]
    if not arrow:
        output = "..." + "".join(sorted(label for label in inputs if label.isalpha() and inputs.count(label) == 1))
    terms = [term.replace("...", ellipsis[len(ellipsis) - count :]) for term, count in zip(terms, counts, strict=True)]
    return terms, output.replace("...", ellipsis)


def _arrange_axes(operand: Operand, labels: str, lengths: dict[str, int]) -> Any:
    """The operand with the axes `labels`: its other axes are summed, and a repeated label selects the diagonal."""
    array, own_labels = operand
    summed_labels = "".join(dict.fromkeys(label for label in own_labels if label not in labels))
    indices = np.broadcast_to(array.flat_indices, [lengths[label] for label in own_labels])
    array = array.select_elements(np.einsum(f"{own_labels}->{labels}{summed_labels}", indices))
    return compute_sum(array, tuple(range(len(labels), array.ndim)))


def _multiply_batches(left: TracedArray, right: TracedArray) -> Any:
    """The matrix products of arrays of the shapes (batch, m, k) and (batch, k, n)."""
    (batch_count, row_count, inner_count), column_count = left.shape, right.shape[2]
    if isinstance(left.node, Constant) and not isinstance(right.node, Constant):
        return _multiply_batches(right.mT, left.mT).mT
    is_used = np.ones(right.shape, bool)
    if isinstance(right.node, Constant):
        is_used = (right.node.values != 0).reshape(right.shape)
        is_used[..., 0] |= ~is_used.any(axis=2)  # a factor 0 keeps the domain conditions of an element
    shape = batch_count, row_count, column_count
    if batch_count == 1 and inner_count > 1 and is_used.mean() > _DENSE_FRACTION:
        return (left[0] @ right[0]).reshape(shape)
    check_size(int(is_used.sum()) * row_count)
    (batches, inner, columns), rows = np.nonzero(is_used), np.arange(row_count)[:, None]
    products = Multiply(
        gather_elements(left.node, left.flat_indices[batches, rows, inner].ravel()),
        gather_elements(right.node, np.tile(right.flat_indices[batches, inner, columns], row_count)),
    )
    targets = ((batches * row_count + rows) * column_count + columns).ravel()
    return TracedArray(scatter_add(products, targets, math.prod(shape)), shape)


def _contract_pair(left: Operand, right: Operand, kept_labels: str, lengths: dict[str, int]) -> Operand:
    def select_labels(in_left: bool, in_right: bool, is_kept: bool) -> str:
        membership = in_left, in_right, is_kept
        return "".join(c for c in lengths if (c in left[1], c in right[1], c in kept_labels) == membership)

    def group_axes(operand: Operand, *groups: str) -> Any:
        shape = [math.prod(lengths[label] for label in group) for group in groups]
        return _arrange_axes(operand, "".join(groups), lengths).reshape(shape)

    batch, inner = select_labels(True, True, True), select_labels(True, True, False)
    rows, columns = select_labels(True, False, True), select_labels(False, True, True)
    factors = group_axes(left, batch, rows, inner), group_axes(right, batch, inner, columns)
    labels = batch + rows + columns
    return apply_bilinear(_multiply_batches, *factors).reshape([lengths[label] for label in labels]), labels


@register_function(np.einsum, is_unconditional=True)
def evaluate_einsum(subscripts: Any, *operands: Any, out: Any = None, **options: Any) -> Any:
    if len(operands) == 1 and isinstance(array := operands[0], BaseArray) and isinstance(subscripts, str):
        (term,), output = _parse_subscripts(subscripts, [array])
        if output and set(term) == set(output) and out is None:  # without a sum, the result is a view
            return array.rearrange_elements(partial(np.einsum, subscripts))
    if contains_traced(values := resolve_values((subscripts, *operands))):
        result = contract_tensors(*values)
        result.inherit_memory_order(partial(np.einsum, **options), values)
    else:
        result = wrap_result(np.einsum(*values, **options))
    if out is not None:
        assign_elements(out, ..., result)
    return result if out is None else out


def contract_tensors(subscripts: Any, *operands: Any) -> Any:
    if not isinstance(subscripts, str):
        raise InputError('einsum needs its subscripts as text, such as "ij,j->i"')
    arrays = list(map(to_array, operands))
    terms, output = _parse_subscripts(subscripts, arrays)
    templates = [np.broadcast_to(0.0, array.shape) for array in arrays]
    path = np.einsum_path(f"{','.join(terms)}->{output}", *templates, optimize=("greedy", 1 << 62))[0][1:]
    lengths: dict[str, int] = {}
    for term, array in zip(terms, arrays, strict=True):
        lengths |= {label: max(n, lengths.get(label, 1)) for label, n in zip(term, array.shape, strict=True)}
    pending = list(zip(arrays, terms, strict=True))
    for positions in path:
        group = [pending.pop(position) for position in sorted(positions, reverse=True)]
        while len(group) > 1:
            left, right = group.pop(), group.pop()
            kept_labels = output + "".join(labels for _, labels in pending + group)
            group.append(_contract_pair(left, right, kept_labels, lengths))
        pending += group
    return _arrange_axes(pending[0], output, lengths)


@register_function(np.inner)
def compute_inner_product(a: Any, b: Any) -> Any:
    return np.tensordot(a, b, (-1, -1))[()] if np.ndim(a) and np.ndim(b) else np.multiply(a, b)


@register_function(np.vdot)
def compute_conjugate_dot(a: Any, b: Any) -> Any:
    return compute_sum(np.conj(np.ravel(a)) * np.ravel(b))


@register_function(np.vecdot)
def compute_vector_dot(a: Any, b: Any, axis: int = -1) -> Any:
    return contract_tensors("...i,...i", np.conj(np.moveaxis(a, axis, -1)), np.moveaxis(b, axis, -1))


register_function(np.matvec)(partial(contract_tensors, "...ij,...j"))

"""C^m as the real Hilbert space R^(2m), with the real and imaginary parts of each element adjacent."""

import numpy as np

from certlm.core.graph.elementwise import Negate
from certlm.core.graph.indexing import Gather, gather_elements
from certlm.core.graph.linear import SparseTerm
from certlm.core.graph.node import Node
from certlm.modeling.operations.array_operations import to_sparse
from certlm.modeling.tracing.constant_folding import concatenate_nodes
from certlm.modeling.tracing.traced_array import BaseArray, ComplexArray, TracedArray, split_complex


def interleave_components(array: BaseArray) -> TracedArray:
    """The real coordinates of `array`, as a flat vector."""
    real, imag = (part.node for part in split_complex(array))
    if isinstance(real, Gather) and (source := real.inputs[0]).size == 2 * array.size:
        vector = TracedArray(source, (source.size,))
        if [part.node for part in split_complex(pair_components(vector))] == [real, imag]:
            return vector
    order = np.arange(2 * array.size).reshape(2, -1).T.ravel()
    return TracedArray(gather_elements(concatenate_nodes([real, imag]), order), order.shape)


def pair_components(vector: TracedArray) -> ComplexArray:
    """The inverse of `interleave_components`."""
    return ComplexArray(vector[0::2], vector[1::2])


def repeat_weights(weights: Node) -> Node:
    return weights if weights.size == 1 else gather_elements(weights, np.arange(2 * weights.size) // 2)


def build_real_gram_terms(matrix: BaseArray) -> tuple[SparseTerm, ...]:
    """The matrix of the inner product Re(u^H matrix v) in real coordinates."""
    real, imag = split_complex(matrix) if isinstance(matrix, ComplexArray) else (matrix, None)
    terms = [(values, 2 * i + k, 2 * j + k) for values, i, j in to_sparse(real).terms for k in (0, 1)]  # type: ignore[arg-type]
    for values, i, j in () if imag is None else to_sparse(imag).terms:
        terms += [(Negate(values), 2 * i, 2 * j + 1), (values, 2 * i + 1, 2 * j)]
    return tuple(terms)

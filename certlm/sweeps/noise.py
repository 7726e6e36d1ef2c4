"""Seeded noise that meets the noise bound by construction."""

import hashlib

import numpy as np
from flint import fmpq

from certlm.core.graph.constants import Constant, create_scalar
from certlm.core.graph.elementwise import multiply_nodes
from certlm.core.graph.indexing import sum_elements
from certlm.core.graph.node import Node, substitute_nodes
from certlm.core.spaces.base import HilbertSpace
from certlm.core.spaces.diagonal import DiagonalSpace
from certlm.core.spaces.functions.operations import T
from certlm.core.spaces.functions.space import FunctionSpace
from certlm.modeling.tracing.registry import dispatch_operation
from certlm.modeling.tracing.traced_array import TracedArray, create_pi

FRACTION = fmpq(9, 10)  # of delta; balls could not prove a bound that is met with equality
TERMS = 16  # that are noisy, on l2 and L2


def generate_direction(seed: int, size: int) -> Node:
    """Entries uniform in (-1, 1), exact and never 0. A standard hash is the same on every machine and NumPy."""
    words = np.frombuffer(hashlib.shake_256(f"certlm noise {seed}".encode()).digest(4 * size), "<u4")
    return Constant((words + 0.5) / 2**31 - 1)


def generate_noise(space: HilbertSpace, delta: Node, seed: int) -> TracedArray:
    """A vector whose norm in this space is exactly FRACTION * delta: it is a formula, so nothing is rounded."""
    if isinstance(space, FunctionSpace):
        return _combine_cosines(space, generate_noise(DiagonalSpace(TERMS), delta, seed))
    if space.dimension == "infinite":
        space = DiagonalSpace(TERMS)
    vector = generate_direction(seed, space.size)
    square = sum_elements(multiply_nodes(vector, substitute_nodes(space.gram_product, {space.vector: vector})))
    unit = TracedArray(vector, (space.size,)) / dispatch_operation("sqrt", TracedArray(square, ()))
    return TracedArray(multiply_nodes(multiply_nodes(create_scalar(FRACTION), delta), unit.node), (space.size,))


def _combine_cosines(space: FunctionSpace, coefficients: TracedArray) -> TracedArray:
    """The cosines of orders 1 to TERMS are orthonormal, so the function has the norm of its coefficients."""
    start, length = space.partition.breakpoints[0], space.partition.length
    angle = (TracedArray(T, ()) - start) * (create_pi() / length)
    cosines = dispatch_operation("cos", angle * np.arange(1, TERMS + 1))
    return dispatch_operation("sum", cosines * (coefficients * dispatch_operation("sqrt", 2 / length)))  # type: ignore[no-any-return]

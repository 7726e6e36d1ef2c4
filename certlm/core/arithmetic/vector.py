"""Ball vectors. Only this module knows how their elements are stored.

The default storage is a NumPy array of FLINT objects, with no wrapper; `limbs.vector.use_limbs` stores long vectors
as integer limbs instead. Functions that are generic in the vector type
also accept NumPy arrays of rationals or floats, unless they call a method of `arb`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from operator import methodcaller
from typing import Any, Protocol, Self

import numpy as np
from flint import arb, fmpq
from numpy.typing import NDArray

from certlm.core.arithmetic.limbs import functions as block_functions
from certlm.core.arithmetic.limbs import vector as limbs
from certlm.core.arithmetic.limbs.blocks import Block, get_limb_count
from certlm.core.arithmetic.limbs.vector import LimbVector, get_active_block, should_use_limbs

type Array = NDArray[Any]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool]

ZERO = arb(0)
UNIT = arb(0, 1)  # contains [-1, 1]
# By name, since an element of a function space is no `arb`.
_get_midpoint, _is_finite, _is_exact, _bound_magnitude = map(
    methodcaller, ("mid", "is_finite", "is_exact", "abs_upper")
)


class BallVector(Protocol):
    """The other operand is a scalar or a vector; a vector of length 1 broadcasts.

    An integer index returns an `arb`. A slice, an index array or a mask returns a vector.
    """

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...
    def __getitem__(self, index: Any, /) -> Any: ...
    def __neg__(self) -> Self: ...
    def __add__(self, other: Any, /) -> Self: ...
    def __sub__(self, other: Any, /) -> Self: ...
    def __mul__(self, other: Any, /) -> Self: ...
    def __truediv__(self, other: Any, /) -> Self: ...
    def __matmul__(self, other: Any, /) -> Any: ...


def from_element_array(balls: Array) -> BallVector:
    return limbs.store_balls(balls) if should_use_limbs(len(balls)) else balls


def to_element_array(vector: BallVector) -> Array:
    """The elements as a NumPy array, which may share memory with `vector`."""
    return np.asarray(vector)


def to_list(vector: BallVector) -> list[Any]:
    return vector.tolist() if isinstance(vector, np.ndarray) else list(vector)


def _match_storage(elements: Array, source: BallVector) -> BallVector:
    return elements if isinstance(source, np.ndarray) else from_element_array(elements)


def create_object_array(values: Iterable[Any]) -> Array:
    return np.fromiter(values, object)


def create_ball_vector(balls: Iterable[arb]) -> BallVector:
    return from_element_array(np.fromiter(balls, object))


def create_filled_vector(size: int, ball: arb = ZERO) -> Any:
    if should_use_limbs(size) and (block := limbs.to_block(ball)):
        return LimbVector(block.select(np.zeros(size, np.intp)))
    return np.full(size, ball)


def to_balls(values: Array) -> Any:
    """The ball vector that encloses an array of floats or rationals."""
    if should_use_limbs(len(values)) and (vector := limbs.store_numbers(values)) is not None:
        return vector
    return np.fromiter(map(arb, values.tolist()), object, len(values))


def to_floats(vector: BallVector) -> Array:
    """The midpoints, rounded to binary64."""
    return vector.floats if isinstance(vector, LimbVector) else to_element_array(vector).astype(float, copy=False)


def to_rationals(values: Array) -> Array:
    return values if values.dtype == object else map_elements(lambda value: fmpq(*value.as_integer_ratio()), values)


def map_elements[Vector: BallVector](function: Callable[[Any], Any], vector: Vector) -> Vector:
    if isinstance(vector, np.ndarray):  # inlined, since call overhead dominates on small vectors
        return np.fromiter(map(function, vector.tolist()), object, len(vector))  # type: ignore[return-value]
    block, block_function = get_active_block(vector), _BLOCK_FUNCTIONS.get(function)
    if block and block_function and (result := block_function(block, get_limb_count())):
        return LimbVector(result)  # type: ignore[return-value]
    return create_ball_vector(map(function, vector))  # type: ignore[return-value]


def get_midpoints[Vector: BallVector](vector: Vector) -> Vector:
    return map_elements(_get_midpoint, vector)


def get_radii[Vector: BallVector](vector: Vector) -> Vector:
    return map_elements(arb.rad, vector)


def concatenate_vectors(parts: Sequence[BallVector]) -> BallVector:
    if (vector := limbs.concatenate_limbs(parts)) is not None:
        return vector  # type: ignore[no-any-return]
    return _match_storage(np.concatenate([to_element_array(part) for part in parts]), max(parts, key=len))


def gather_vector(vector: BallVector, indices: Indices) -> BallVector:
    """vector[indices], which converts a short vector before it is repeated."""
    if should_use_limbs(len(indices)) and (block := limbs.to_block(vector)):
        return LimbVector(block.select(indices))
    return vector[indices]  # type: ignore[no-any-return]


def compute_cumsum(vector: BallVector) -> BallVector:
    if block := get_active_block(vector):
        return limbs.accumulate_limbs(block, None)  # type: ignore[no-any-return]
    return _match_storage(np.cumsum(to_element_array(vector)), vector)


def sum_segments(vector: BallVector, starts: Indices) -> BallVector:
    """Element i is the sum of vector[starts[i]:starts[i + 1]]. `starts` must be strictly increasing."""
    if len(starts) == len(vector):
        return vector
    if (block := get_active_block(vector)) and len(starts):
        return limbs.accumulate_limbs(block, starts)  # type: ignore[no-any-return]
    return _match_storage(np.add.reduceat(to_element_array(vector), starts), vector)


def replace_elements(vector: BallVector, indices: Indices | Mask | slice, values: BallVector) -> BallVector:
    """A copy of `vector` with `values` at `indices`."""
    if (joined := limbs.concatenate_limbs([vector, values])) is not None:
        sources = np.arange(len(vector))
        sources[indices] = np.arange(len(vector), len(joined))
        return joined[sources]  # type: ignore[no-any-return]
    result = to_element_array(vector).copy()
    result[indices] = to_element_array(values)
    return _match_storage(result, vector)


def compare_elements(relation: np.ufunc, left: BallVector, right: BallVector | None = None) -> Mask:
    """True where `relation` is proved. `right` defaults to 0. On balls, False does not prove the negation."""
    if right is None and (block := get_active_block(left)):
        return limbs.compare_with_zero(relation, block)
    other = np.full(1, type(left[0])(0)) if right is None else to_element_array(right)
    return np.asarray(relation(to_element_array(left), other))


def is_all_positive(vector: BallVector) -> bool:
    if get_active_block(vector):
        return bool(compare_elements(np.greater, vector).all())
    return bool((to_element_array(vector) > ZERO).all())


def is_all_finite(vector: BallVector) -> bool:
    return isinstance(vector, LimbVector) or all(map(_is_finite, to_list(vector)))


def is_all_exact(vector: BallVector) -> bool:
    if isinstance(vector, LimbVector):
        return vector.block.radii is None
    return all(map(_is_exact, to_list(vector)))


def bound_max_abs(vector: BallVector) -> arb:
    """An upper bound on every magnitude. It propagates NaN; finite bounds are exact, so they are ordered."""
    if block := get_active_block(vector):
        return block_functions.bound_max_magnitude(block)
    magnitudes: list[arb] = list(map(_bound_magnitude, to_list(vector)))
    return max(magnitudes) if all(map(arb.is_finite, magnitudes)) else reduce(arb.max, magnitudes)


def estimate_max_abs(vector: BallVector) -> arb:
    """Near the largest magnitude of a midpoint, for heuristics."""
    if isinstance(vector, np.ndarray) and isinstance(vector[0], arb):
        estimate = np.abs(to_floats(vector)).max()
        if 1e-300 < estimate < 1e300:
            return arb(float(estimate))
    return bound_max_abs(vector)


def sqrt_nonnegative(square: arb) -> arb:
    """The square root of a quantity that is known to be nonnegative, though its ball may contain negative numbers."""
    return square.sqrt() if square > 0 else square.abs_upper().sqrt().union(ZERO)


def compute_reciprocal(ball: arb) -> arb:
    return 1 / ball


def has_limb_implementation(function: Callable[[Any], Any]) -> bool:
    return function in _BLOCK_FUNCTIONS


# What `map_elements` calls on a block, in place of the function of a ball.
_BLOCK_FUNCTIONS: dict[Callable[[Any], Any], block_functions.BlockFunction] = {
    _get_midpoint: lambda block, _: Block(block.limbs.copy(), block.exponent),  # compact, as a run keeps its centres
    arb.rad: block_functions.bound_radii,
    arb.abs_upper: block_functions.bound_magnitudes,
    arb.exp: block_functions.enclose_exp,
    arb.log: block_functions.enclose_log,
    arb.sin: block_functions.enclose_sin,
    arb.cos: block_functions.enclose_cos,
    arb.sinh: block_functions.enclose_sinh,
    arb.cosh: block_functions.enclose_cosh,
    arb.tanh: block_functions.enclose_tanh,
    arb.sqrt: block_functions.enclose_sqrt,
    sqrt_nonnegative: block_functions.enclose_sqrt,
    compute_reciprocal: block_functions.enclose_reciprocal,
}

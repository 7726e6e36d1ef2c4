"""The limb storage of ball vectors. Whatever it does not implement runs on FLINT balls."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import numpy as np
from flint import arb, fmpq
from numpy.typing import NDArray

from certlm.core.arithmetic.limbs.blocks import (
    LIMB_BITS,
    Block,
    accumulate_block,
    add_blocks,
    compute_dot_product,
    concatenate_blocks,
    get_limb_count,
    multiply_blocks,
    scale_floats,
)
from certlm.core.arithmetic.limbs.conversion import (
    convert_balls,
    convert_floats,
    convert_rationals,
    convert_scalar,
    convert_to_balls,
)
from certlm.core.arithmetic.limbs.functions import enclose_reciprocal
from certlm.errors import InputError

USES_LIMBS = ContextVar("USES_LIMBS", default=False)
MIN_SIZE = 96  # FLINT is faster on shorter vectors
_MIN_RELATIVE_MAGNITUDE = 2.0**-24


def check_arithmetic(arithmetic: object) -> None:
    if not (isinstance(arithmetic, str) and arithmetic in ("auto", "flint")):
        raise InputError(f"arithmetic must be 'auto' or 'flint', not {arithmetic!r:.40}")


def use_limbs(is_enabled: bool = True) -> AbstractContextManager[Any]:
    if is_enabled:
        _raise_mmap_threshold()
    return nullcontext() if USES_LIMBS.get() == is_enabled else USES_LIMBS.set(is_enabled)


@cache
def _raise_mmap_threshold() -> None:
    """Once glibc has freed a mapping, it reuses memory for smaller arrays, whose page faults would double the time."""
    np.empty(31 << 20, np.uint8)


def should_use_limbs(size: int) -> bool:
    return size >= MIN_SIZE and USES_LIMBS.get()


def get_active_block(vector: Any) -> Block | None:
    """The block of a limb vector, unless limb arithmetic is disabled."""
    return vector.block if type(vector) is LimbVector and USES_LIMBS.get() else None


def to_block(value: Any) -> Block | None:
    """Enclose a ball vector or a scalar, or return None if it must stay in FLINT."""
    if type(value) is LimbVector:
        return value.block
    if not isinstance(value, np.ndarray):
        return convert_scalar(value, get_limb_count())
    if value.ndim != 1 or not len(value) or not all(type(element) is arb for element in value.tolist()):
        return None
    return convert_balls(value.tolist(), get_limb_count()) if len(value) > 1 else to_block(value[0])


def wrap_block(block: Block) -> Any:
    return LimbVector(block) if block.size >= MIN_SIZE else convert_to_balls(block)


def store_balls(balls: NDArray[Any]) -> Any:
    """The balls stay in FLINT if a common exponent would round an exact vector, or cost an element many bits."""
    block = to_block(balls)
    if block is None or (block.radii is not None and all(map(arb.is_exact, balls.tolist()))):
        return balls
    is_small = block.upper_magnitudes < block.upper_magnitudes.max() * _MIN_RELATIVE_MAGNITUDE
    return LimbVector(block) if all(ball.contains(0) for ball in balls[is_small].tolist()) else balls


def store_numbers(values: NDArray[Any]) -> LimbVector | None:
    """Enclose an array of floats or rationals, or return None if an element is neither finite nor rational."""
    if values.dtype == float:
        return LimbVector(convert_floats(values, get_limb_count() + 1)) if np.isfinite(values).all() else None
    is_rational = values.dtype == object and set(map(type, values.tolist())) == {fmpq}
    return LimbVector(convert_rationals(values, get_limb_count() + 1)) if is_rational else None


def concatenate_limbs(parts: Sequence[Any]) -> Any:
    """None if no part is an active limb vector."""
    if not any(map(get_active_block, parts)):
        return None
    blocks = [to_block(part) for part in parts if len(part)]
    if not all(blocks):
        return None
    return wrap_block(concatenate_blocks([block for block in blocks if block], get_limb_count()))


def accumulate_limbs(block: Block, starts: NDArray[np.intp] | None) -> Any:
    return wrap_block(accumulate_block(block, starts, get_limb_count() + 1))


def compare_with_zero(relation: np.ufunc, block: Block) -> NDArray[np.bool]:
    is_zero = (block.approximation == 0) & (block.radii is None)
    return (is_zero | (block.lower_magnitudes > 0)) & relation(block.approximation, 0)  # type: ignore[no-any-return]


def _divide_blocks(left: Block, right: Block, limb_count: int) -> Block | None:
    inverse = enclose_reciprocal(right, limb_count)
    return inverse and multiply_blocks(left, inverse, limb_count)


def _define_operator(ufunc: np.ufunc, operation: Callable[..., Any], is_reflected: bool = False) -> Any:
    def apply_operator(vector: LimbVector, other: Any) -> Any:
        order = slice(None, None, -1 if is_reflected else 1)
        if USES_LIMBS.get() and (block := to_block(other)) is not None:
            if block.size != len(vector) and (block.size != 1 or ufunc is np.matmul):
                raise ValueError(f"the operands of {ufunc.__name__} have {len(vector)} and {block.size} elements")
            if (result := operation(*[vector.block, block][order], get_limb_count())) is not None:
                return LimbVector(result) if isinstance(result, Block) else result
        return ufunc(*(vector.elements, _unwrap_operand(other))[order])

    return apply_operator


def _unwrap_operand(value: Any) -> Any:
    return value.elements if type(value) is LimbVector else value


_OPERATIONS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: add_blocks,
    np.subtract: partial(add_blocks, subtract=True),
    np.multiply: multiply_blocks,
    np.divide: _divide_blocks,
    np.matmul: compute_dot_product,
}
_OPERATORS = {ufunc: _define_operator(ufunc, operation) for ufunc, operation in _OPERATIONS.items()}
_REFLECTED_OPERATORS = {ufunc: _define_operator(ufunc, operation, True) for ufunc, operation in _OPERATIONS.items()}


class LimbVector(np.lib.mixins.NDArrayOperatorsMixin):
    """A ball vector in a block. Where limb arithmetic is disabled, it behaves as a read-only array of FLINT balls."""

    dtype = np.dtype(object)

    def __init__(self, block: Block) -> None:
        self.block = block

    @property
    def elements(self) -> NDArray[Any]:
        """Not cached: the balls take several times the memory of the block, and a run keeps all of its states."""
        return convert_to_balls(self.block)

    @property
    def floats(self) -> NDArray[Any]:
        with np.errstate(over="ignore"):
            return scale_floats(self.block.approximation, LIMB_BITS * self.block.exponent)  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return self.block.size

    def __iter__(self) -> Iterator[arb]:
        yield from self.elements.tolist()

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            return convert_to_balls(self.block.select(np.array([index])))[0]
        if isinstance(index, slice) or (isinstance(index, np.ndarray) and index.ndim == 1):
            return wrap_block(self.block.select(index)) if USES_LIMBS.get() else self._select_balls(index)
        return self.elements[index]

    def _select_balls(self, index: Any) -> NDArray[Any]:
        is_short = isinstance(index, slice) or len(index) < len(self)
        return convert_to_balls(self.block.select(index)) if is_short else self.elements[index]

    def __neg__(self) -> Any:
        return LimbVector(self.block.negate()) if USES_LIMBS.get() else -self.elements

    __add__, __sub__, __mul__, __truediv__, __matmul__ = _OPERATORS.values()
    __radd__, __rsub__, __rmul__, __rtruediv__, __rmatmul__ = _REFLECTED_OPERATORS.values()
    __iadd__, __isub__, __imul__, __itruediv__, __imatmul__ = _OPERATORS.values()

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return self.elements if dtype is None else self.elements.astype(dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and ufunc in _OPERATORS and not options:
            left, right = inputs
            return _OPERATORS[ufunc](left, right) if left is self else _REFLECTED_OPERATORS[ufunc](right, left)
        return getattr(ufunc, method)(*map(_unwrap_operand, inputs), **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "block":
            raise AttributeError(name)
        return getattr(self.elements, name)

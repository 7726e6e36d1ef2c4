"""Discrete Fourier transforms in O(n log n) operations, with exact roots of unity."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from flint import fmpq

from certlm.core.arithmetic.vector import Indices
from certlm.core.graph.constants import Constant, Pi, create_scalar
from certlm.core.graph.elementwise import Multiply
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.indexing import Concatenate, gather_elements
from certlm.core.graph.node import check_size
from certlm.errors import InputError
from certlm.modeling.operations.array_operations import to_integer
from certlm.modeling.operations.linear_algebra.matrix_functions import multiply_dense
from certlm.modeling.tracing.registry import register_function
from certlm.modeling.tracing.traced_array import ComplexArray, TracedArray, split_complex, to_array, to_traced_array
from certlm.modeling.tracing.values import is_complex

_MAX_RADIX = 16
_MAX_PRIME_RADIX = 127  # for a larger prime, Bluestein's algorithm is faster than the DFT matrix


def _build_roots(exponents: Indices, order: int) -> ComplexArray:
    """exp(-2 pi i exponents / order). Multiples of a quarter turn are rational constants."""

    def build_cosines(quarters: Indices) -> TracedArray:  # cos(pi quarters / (2 order))
        quarters = np.abs((quarters.ravel() + 2 * order) % (4 * order) - 2 * order)
        is_rational, table = quarters % order == 0, Constant(np.array([1.0, 0.0, -1.0]))
        distinct, indices = np.unique(quarters[~is_rational]), quarters // order
        if not len(distinct):
            return TracedArray(gather_elements(table, indices), exponents.shape)
        angles = Multiply(Multiply(Pi(), create_scalar(fmpq(1, 2 * order))), Constant(distinct.astype(float)))
        indices = np.where(is_rational, indices, table.size + np.searchsorted(distinct, quarters))
        values = Concatenate(table, ElementwiseFunction("cos", angles))
        return TracedArray(gather_elements(values, indices), exponents.shape)

    return ComplexArray(build_cosines(4 * exponents), build_cosines(4 * exponents + order))


def _transform_rows(rows: Any) -> Any:
    """The Cooley-Tukey recursion on each row of a real or complex matrix."""
    row_count, length = rows.shape
    radix = max(factor for factor in range(1, _MAX_RADIX + 1) if length % factor == 0)
    if radix == 1:
        radix = next((factor for factor in range(2, math.isqrt(length) + 1) if length % factor == 0), length)
    if radix == length > _MAX_PRIME_RADIX:
        return _transform_by_convolution(rows)
    if radix == length:
        return _multiply_dft_matrix(rows)
    cofactor = length // radix
    inner = _transform_rows(rows.reshape(row_count, radix, cofactor).transpose(0, 2, 1).reshape(-1, radix))
    twiddled = inner.reshape(row_count, cofactor, radix) * _build_roots(np.outer(range(cofactor), range(radix)), length)
    outer = _transform_rows(twiddled.transpose(0, 2, 1).reshape(-1, cofactor))
    return outer.reshape(row_count, radix, cofactor).transpose(0, 2, 1).reshape(row_count, length)


def _multiply_dft_matrix(rows: Any) -> ComplexArray:
    """One real matrix product."""
    length = rows.shape[1]
    real, imag = split_complex(_build_roots(np.outer(range(length), range(length)), length))
    matrix = np.hstack([real, imag])
    if is_complex(rows):
        rows, matrix = np.hstack(split_complex(rows)), np.vstack([matrix, np.hstack([-imag, real])])
    product = multiply_dense(rows, matrix)
    return ComplexArray(product[:, :length], product[:, length:])


def _transform_by_convolution(rows: Any) -> Any:
    """Bluestein's algorithm, from 2 j k = j^2 + k^2 - (k - j)^2."""
    length = rows.shape[1]
    padded_length = 1 << (2 * length - 2).bit_length()
    chirp = _build_roots(np.arange(length) ** 2, 2 * length)
    distances = np.minimum(np.arange(padded_length), padded_length - np.arange(padded_length))
    kernel = _transform_rows(_build_roots(-(distances[None] ** 2), 2 * length))
    spectrum = _transform_rows(_resize_last_axis(rows * chirp, padded_length)) * kernel
    return _transform_rows(spectrum)[:, -np.arange(length)] * (chirp / padded_length)


def _resize_last_axis(array: Any, length: int) -> Any:
    if length <= array.shape[-1]:
        return array[..., :length]
    check_size(array.size // array.shape[-1] * length)
    return np.concatenate([array, np.zeros((*array.shape[:-1], length - array.shape[-1]))], -1)


def transform_axis(name: str, a: Any, n: Any = None, axis: Any = -1, norm: str | None = None) -> Any:
    """`name` is fft, ifft, rfft or irfft."""
    if norm not in (None, "backward", "ortho", "forward"):
        raise InputError('norm must be "backward", "ortho" or "forward"')
    array: Any = to_array(a)
    array, is_inverse = np.moveaxis(array, to_integer(axis), -1), name.startswith("i")
    if name == "rfft" and is_complex(array):
        raise InputError("rfft needs a real argument")
    default_length = 2 * (array.shape[-1] - 1) if name == "irfft" else array.shape[-1]
    check_size(length := default_length if n is None else to_integer(n))
    if name == "irfft":  # each term but the first and the Nyquist term stands for a conjugate pair
        frequencies = np.arange(min(array.shape[-1], length // 2 + 1))
        array = array[..., frequencies] * np.where(2 * frequencies % length == 0, 1, 2)
    array = _resize_last_axis(array, length)
    result = _transform_rows(array.reshape(-1, length)).reshape(array.shape)
    result = result[..., -np.arange(length)] if is_inverse else result
    result = (
        result[..., : length // 2 + 1] if name == "rfft" else split_complex(result)[0] if name == "irfft" else result
    )
    if norm == "ortho":
        result = result / np.sqrt(to_traced_array(length))
    elif is_inverse != (norm == "forward"):
        result = result / length
    return np.moveaxis(result, -1, to_integer(axis))


def transform_axes(name: str, a: Any, s: Any = None, axes: Any = None, norm: str | None = None) -> Any:
    """The real transforms act on the last of `axes`."""
    result = to_array(a)
    axes = list(range(-(result.ndim if s is None else len(s)), 0) if axes is None else axes)
    lengths = (
        [None] * len(axes) if s is None else [result.shape[i] if n == -1 else n for n, i in zip(s, axes, strict=True)]
    )
    stages = [*[name.replace("r", "")] * (len(axes) - 1), name]
    for stage, length, axis in list(zip(stages, lengths, axes, strict=True))[:: 1 if name == "irfft" else -1]:
        result = transform_axis(stage, result, length, axis, norm)
    return result


def transform_plane(name: str, a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None) -> Any:
    return transform_axes(name, a, s, axes, norm)


def _call_scipy_transform(function: Any, x: Any, *arguments: Any, **options: Any) -> Any:
    """Drops the parameters that affect only the speed."""
    options = {key: value for key, value in options.items() if key not in ("overwrite_x", "workers", "plan")}
    return function(x, *arguments[:3], **options)


TRANSFORMS: frozendict[str, Callable[..., Any]] = frozendict(
    (name + suffix, partial(function, name))
    for name in ("fft", "ifft", "rfft", "irfft")
    for suffix, function in (("", transform_axis), ("2", transform_plane), ("n", transform_axes))
)
for _name, _function in TRANSFORMS.items():
    register_function(f"numpy.fft.{_name}")(_function)
    register_function(f"scipy.fft.{_name}")(partial(_call_scipy_transform, _function))

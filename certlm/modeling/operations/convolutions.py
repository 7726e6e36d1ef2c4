"""Convolutions and correlations of NumPy, scipy.signal and scipy.ndimage, in any number of dimensions."""

import math
from functools import partial
from typing import Any

import numpy as np
lazy from scipy import fft, ndimage, signal

from certlm.errors import InputError
from certlm.modeling.operations.linear_algebra.fourier import transform_axes
from certlm.modeling.tracing.dispatch import call_function
from certlm.modeling.tracing.registry import dispatch_operation, register_function
from certlm.modeling.tracing.traced_array import split_complex, to_array
from certlm.modeling.tracing.values import is_complex

_PAD_MODES_BY_BOUNDARY = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}
_PAD_MODES_BY_FILTER_MODE = {
    **dict.fromkeys(("reflect", "grid-mirror"), "symmetric"),
    **dict.fromkeys(("constant", "grid-constant"), "constant"),
    **dict.fromkeys(("wrap", "grid-wrap"), "wrap"),
    "nearest": "edge",
    "mirror": "reflect",
}


def _convolve_full(left: Any, right: Any) -> Any:
    """By Kronecker substitution: one convolution of the flat arrays, whose rows are padded to the full length."""
    if left.ndim != right.ndim:
        raise InputError(f"a convolution needs equal numbers of axes, not the shapes {left.shape} and {right.shape}")
    shape = [m + n - 1 for m, n in zip(left.shape, right.shape, strict=True)]

    def flatten_padded(array: Any) -> Any:
        widths = [(0, 0), *((0, total - n) for total, n in zip(shape[1:], array.shape[1:], strict=True))]
        return np.ravel(np.pad(array, widths))

    flat = dispatch_operation("convolve", flatten_padded(left), flatten_padded(right))
    return flat[: math.prod(shape)].reshape(shape)


def _crop_convolution(full: Any, left: Any, right: Any, mode: str) -> Any:
    """The central part that `mode` selects of `full`, the convolution of `left` and `right` (possibly padded)."""
    full_shape = np.add(left.shape, right.shape) - 1
    shapes = {"full": full_shape, "same": left.shape, "valid": abs(np.subtract(left.shape, right.shape)) + 1}
    if mode not in shapes:
        raise InputError("the mode of a convolution must be one of full, same, valid")
    starts = (full_shape - shapes[mode]) // 2
    return full[tuple(slice(start, start + length) for start, length in zip(starts, shapes[mode], strict=True))].copy()


@register_function("scipy.signal.convolve")
def convolve_arrays(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    left, right = to_array(in1), to_array(in2)
    return _crop_convolution(_convolve_full(left, right), left, right, mode)


@register_function("scipy.signal.fftconvolve", "scipy.signal.oaconvolve")
def convolve_by_fft(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Any:
    first, second = to_array(in1), to_array(in2)
    if axes is not None or first.ndim != second.ndim or mode not in ("full", "same", "valid"):
        raise InputError("fftconvolve needs arrays of equal dimension, axes=None, and the mode full, same or valid")
    if first.ndim == 1:
        return call_function(signal.convolve, first, second, mode)
    lengths = list(map(fft.next_fast_len, np.add(first.shape, second.shape) - 1))
    full = transform_axes("ifft", transform_axes("fft", first, lengths) * transform_axes("fft", second, lengths))
    result = _crop_convolution(full, first, second, mode)
    return result if is_complex((first, second)) else split_complex(result)[0]


@register_function("scipy.signal.correlate")
def correlate_arrays(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    return convolve_arrays(in1, np.conj(np.flip(to_array(in2))), mode)


@register_function(np.correlate)
def correlate_vectors(a: Any, v: Any, mode: str = "valid") -> Any:
    if len(a) < len(v):
        return np.conj(correlate_vectors(v, a, mode)[::-1])
    return dispatch_operation("convolve", a, np.conj(to_array(v)[::-1]), mode)


def _filter_padded(is_correlation: bool, array: Any, kernel: Any, widths: Any, pad_mode: str, fill_value: Any) -> Any:
    """`widths` are the paddings for a convolution; a correlation mirrors them."""
    widths = [pair[::-1] for pair in widths] if is_correlation else widths
    options = {"constant_values": fill_value} if pad_mode == "constant" else {}
    padded = np.pad(to_array(array), widths, pad_mode, **options)  # type: ignore[call-overload]
    return (correlate_arrays if is_correlation else convolve_arrays)(padded, kernel, "valid")


def _filter_2d(
    is_correlation: bool, in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Any:
    if mode == "valid":
        return (correlate_arrays if is_correlation else convolve_arrays)(in1, in2, mode)
    kernel = to_array(in2)
    widths = [(n - 1, n - 1) if mode == "full" else (n // 2, (n - 1) // 2) for n in kernel.shape]
    return _filter_padded(is_correlation, in1, kernel, widths, _PAD_MODES_BY_BOUNDARY[boundary], fillvalue)


register_function("scipy.signal.convolve2d")(partial(_filter_2d, False))
register_function("scipy.signal.correlate2d")(partial(_filter_2d, True))


def _filter_image(
    is_correlation: bool,
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    kernel = to_array(weights)
    shifts = np.broadcast_to(origin, kernel.ndim)
    widths = [((n - 1) // 2 - shift, n // 2 + shift) for n, shift in zip(kernel.shape, shifts, strict=True)]
    if output is not None:
        raise InputError("the argument output is not supported; assign the result, as in output[...] = convolve(...)")
    return _filter_padded(is_correlation, input, kernel, widths, _PAD_MODES_BY_FILTER_MODE[mode], cval)


def _filter_axis(
    is_correlation: bool,
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Any:
    shape, origins = [1] * np.ndim(input), [0] * np.ndim(input)
    shape[axis], origins[axis] = -1, origin
    return _filter_image(is_correlation, input, to_array(weights).reshape(shape), output, mode, cval, origins)


for _name, _is_correlation in (("convolve", False), ("correlate", True)):
    register_function(f"scipy.ndimage.{_name}")(partial(_filter_image, _is_correlation))
    register_function(f"scipy.ndimage.{_name}1d")(partial(_filter_axis, _is_correlation))


@register_function("scipy.ndimage.gaussian_filter1d")
def apply_gaussian_to_axis(input: Any, sigma: Any, axis: int = -1, order: int = 0, **options: Any) -> Any:
    """The weights are those that SciPy computes: its response to a unit impulse."""
    radius = options.pop("radius", None)
    truncate = options.pop("truncate", 4.0)
    radius = int(truncate * sigma + 0.5) if radius is None else radius
    impulse = np.eye(1, 2 * radius + 1, radius)[0]
    weights = ndimage.gaussian_filter1d(impulse, sigma, order=order, mode="constant", radius=radius)
    return _filter_axis(False, input, weights, axis, **options)


@register_function("scipy.ndimage.gaussian_filter")
def apply_gaussian(input: Any, sigma: Any, order: Any = 0, **options: Any) -> Any:
    result = to_array(input)
    for axis, width in enumerate(np.broadcast_to(sigma, result.ndim)):
        if width > 0:
            result = apply_gaussian_to_axis(result, width, axis, np.broadcast_to(order, result.ndim)[axis], **options)
    return result


@register_function("scipy.ndimage.uniform_filter")
def apply_moving_average(input: Any, size: Any = 3, **options: Any) -> Any:
    kernel = np.ones(np.broadcast_to(size, np.ndim(input)).tolist())
    return _filter_image(True, input, kernel, **options) / kernel.size


@register_function("scipy.ndimage.uniform_filter1d")
def apply_moving_average_to_axis(input: Any, size: int, axis: int = -1, **options: Any) -> Any:
    return _filter_axis(True, input, np.ones(size), axis, **options) / size


@register_function("scipy.ndimage.laplace")
def apply_laplacian(input: Any, **options: Any) -> Any:
    return sum(_filter_axis(True, input, [1, -2, 1], axis, **options) for axis in range(np.ndim(input)))


@register_function("scipy.signal.lfilter")
def apply_recursive_filter(b: Any, a: Any, x: Any) -> Any:
    """The solution y of the lower triangular Toeplitz system convolve(a, y) = convolve(b, x)."""
    denominator, size = to_array(np.atleast_1d(a)), len(x)
    right = dispatch_operation("convolve", np.atleast_1d(b), x)[:size]
    if len(denominator) == 1:
        return right / denominator[0]
    bands = [np.diag(denominator[k] * np.ones(size - k), -k) for k in range(min(size, len(denominator)))]
    return np.linalg.solve(sum(bands[1:], bands[0]), right)

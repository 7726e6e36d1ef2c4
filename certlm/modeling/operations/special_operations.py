"""NumPy's remaining elementary functions and SciPy's special functions, composed of the primitives."""

import math
from functools import partial
from typing import Any

import numpy as np
from flint import fmpq

from certlm.core.graph.complex_functions import ComplexFunction, split_parts
from certlm.core.graph.constant_elements import ConstantAnalysis
from certlm.core.graph.constants import ONE
from certlm.core.graph.functions import apply_family
from certlm.core.graph.indexing import Concatenate
from certlm.core.graph.piecewise import build_support
from certlm.errors import InputError
from certlm.modeling.operations.array_operations import apply_function
from certlm.modeling.operations.comparisons import compare_greater
from certlm.modeling.operations.piecewise_operations import compute_hypot, compute_sign
from certlm.modeling.tracing.masks import TracedMask
from certlm.modeling.tracing.registry import dispatch_operation, register_function
from certlm.modeling.tracing.traced_array import (
    ComplexArray,
    TracedArray,
    create_pi,
    get_exact_values,
    split_complex,
    to_traced_array,
)
from certlm.modeling.tracing.values import Function, contains_traced, is_complex

_HALF = fmpq(1, 2)
_exp, _log, _sqrt, _atan, _erfc, _gamma, _gammaln = (
    partial(apply_function, name) for name in ("exp", "log", "sqrt", "atan", "erfc", "gamma", "gammaln")
)


def _trace_arguments(function: Function) -> Function:
    """Plain arguments become exact constants, so that no part of `function` is rounded."""
    return lambda *arguments: function(*map(to_traced_array, arguments))


def evaluate_family(name: str, parameter: Any, value: Any) -> Any:
    """One node for each distinct parameter."""
    parameter, array = to_traced_array(parameter), to_traced_array(value)
    if (parameters := get_exact_values(parameter)) is None:
        raise InputError(f"the first argument of {name} must be a rational constant, which cannot depend on x")
    shape = np.broadcast_shapes(parameter.shape, array.shape)
    indices = np.broadcast_to(array.flat_indices, shape).ravel()
    if parameter.size == 1:
        return TracedArray(apply_family(name, parameters[0], array.node), shape)
    distinct, groups = np.unique(parameters, return_inverse=True)
    groups = np.broadcast_to(groups.reshape(parameter.shape), shape).ravel()
    parts = [apply_family(name, p, array.select_elements(indices[groups == k]).node) for k, p in enumerate(distinct)]
    positions = np.argsort(np.argsort(groups, kind="stable")).reshape(shape)
    return TracedArray(Concatenate(*parts), (len(indices),)).select_elements(positions)


def evaluate_complex_function(name: str, real: Any, imaginary: Any) -> tuple[TracedArray, TracedArray]:
    parts = split_complex(ComplexArray(real, imaginary))
    first, second = split_parts(ComplexFunction(name, Concatenate(*(part.node for part in parts)), 0))
    return TracedArray(first, parts[0].shape), TracedArray(second, parts[0].shape)


def _apply_complex_primitive(name: str, value: Any) -> ComplexArray:
    return ComplexArray(*evaluate_complex_function(name, *split_complex(value)))


def compute_complex_erfc(value: Any) -> Any:
    z = ComplexArray(*split_complex(value))
    return np.exp(-z * z) * _apply_complex_primitive("wofz", 1j * z)


def compute_dawson(u: TracedArray) -> Any:
    return _sqrt(create_pi()) / 2 * evaluate_complex_function("wofz", u, 0)[1]


def compute_fresnel(u: TracedArray) -> Any:
    """S and C, from C + iS = (1 + i) / 2 * (1 - exp(i pi u**2 / 2) * wofz((1 + i) sqrt(pi) u / 2))."""
    argument, phase = _sqrt(create_pi()) / 2 * u, create_pi() / 2 * u * u
    faddeeva = ComplexArray(*evaluate_complex_function("wofz", argument, argument))
    real, imaginary = split_complex(1 - ComplexArray(np.cos(phase), np.sin(phase)) * faddeeva)
    return np.stack([(real + imaginary) / 2, (real - imaginary) / 2])


def compute_voigt_profile(x: TracedArray, sigma: TracedArray, gamma: TracedArray) -> Any:
    scale = _sqrt(2) * _require_positive(sigma)
    if (values := get_exact_values(gamma)) is None or (values < 0).any():
        gamma = _require_positive(gamma)
    return evaluate_complex_function("wofz", x / scale, gamma / scale)[0] / (scale * _sqrt(create_pi()))


def _require_positive(u: TracedArray) -> Any:
    """`u`, with the domain of its square root."""
    return u + 0 * _sqrt(u)


def compute_arcsin(u: TracedArray) -> Any:
    return 2 * _atan(u / (1 + _sqrt((1 - u) * (1 + u))))


def compute_arctan2(y: TracedArray, x: TracedArray) -> Any:
    """By the half angle. The cut y = 0, x <= 0 is a kink, except in the elements where y is 0 for every x."""
    x, y = split_complex(ComplexArray(x, y))
    is_zero = ConstantAnalysis().get_facts(y.node).find_equal(0).reshape(y.shape)
    if is_zero.any():
        on_axis = create_pi() * compare_greater(0, np.where(is_zero, x, 1))
        return on_axis + 0 * y + compute_arctan2(to_traced_array(y + is_zero * 1), x) * (~is_zero * 1)
    divisor = compute_hypot(x, y) + x
    # With atan, a divisor that is 0 on a whole piece remains a kink, and is not pruned to a division by 0.
    return 2 * _atan(y / (divisor * compare_greater(_atan(divisor), 0)))


def compute_angle(z: Any, deg: bool = False) -> Any:
    real, imaginary = split_complex(z)
    angle = compute_arctan2(imaginary, real)
    return angle * 180 / create_pi() if deg else angle


def compute_sinc(u: TracedArray) -> Any:
    return evaluate_family("hyp0f1", 3 * _HALF, -((create_pi() * u) ** 2) / 4)


def compute_spherical_jn(n: Any, z: Any) -> Any:
    """z**n / (2n + 1)!! times 0F1(n + 3/2; -z**2 / 4), which is smooth at 0."""
    n, z = to_traced_array(n), to_traced_array(z)
    scale = _sqrt(create_pi()) / (2 * _gamma(n + 3 * _HALF))
    return scale * (z / 2) ** n * evaluate_family("hyp0f1", n + 3 * _HALF, -z * z / 4)


def compute_spherical_second_kind(family: str, n: Any, z: Any) -> Any:
    n, z = to_traced_array(n), to_traced_array(z)
    return _sqrt(create_pi() / (2 * z)) * evaluate_family(family, n + _HALF, z)


def compute_hankel(sign: int, order: Any, value: Any) -> ComplexArray:
    return ComplexArray(evaluate_family("bessel_j", order, value), sign * evaluate_family("bessel_y", order, value))


def compute_scaled_bessel_i(order: Any, value: Any) -> Any:
    """SciPy scales by exp(-|u|), and the primitive by exp(-u)."""
    u = to_traced_array(value)
    return evaluate_family("scaled_bessel_i", order, u) * _exp(2 * compare_greater(0, u) * u)


def compute_xlogy(factor: Any, argument: Any, offset: int = 0) -> Any:
    """0 where `factor` is 0 for every x, or on a whole piece."""
    argument = to_traced_array(argument) + offset
    if not contains_traced(factor):
        argument = np.where(np.equal(factor, 0), 1, argument)
    elif not is_complex(factor) and (support := build_support(to_traced_array(factor).node, {})) is not ONE:
        shape = np.shape(factor) if support.size > 1 else ()
        argument = np.where(TracedMask(support, shape), argument, 1)
    return _log(argument) * factor


def compute_logsumexp(a: Any, axis: Any = None, b: Any = 1, keepdims: Any = False) -> Any:
    return _log(np.sum(_exp(a) * b, axis=axis, keepdims=keepdims))


def compute_softmax(x: Any, axis: Any = None) -> Any:
    return _exp(x) / np.sum(_exp(x), axis=axis, keepdims=True)


def _apply_cube_root(u: TracedArray) -> Any:
    return compute_sign(u) * abs(u) ** fmpq(1, 3)


_BESSEL_FAMILIES = {"j": "bessel_j", "y": "bessel_y", "i": "bessel_i", "k": "bessel_k"}
_REAL_OPERATIONS: dict[str, Function] = {
    "log10": lambda u: _log(u) / _log(10),
    "log2": lambda u: _log(u) / _log(2),
    "exp2": lambda u: _exp(u * _log(2)),
    "exp10": lambda u: _exp(u * _log(10)),
    "cbrt": _apply_cube_root,
    "float_power": lambda base, exponent: base**exponent,
    "logaddexp": lambda a, b: _log(_exp(a) + _exp(b)),
    "logaddexp2": lambda a, b: _log(2**a + 2**b) / _log(2),
    **dict.fromkeys(("deg2rad", "radians"), lambda u: u * create_pi() / 180),
    **dict.fromkeys(("rad2deg", "degrees"), lambda u: u * 180 / create_pi()),
    **dict.fromkeys(("arcsin", "asin"), compute_arcsin),
    **dict.fromkeys(("arccos", "acos"), lambda u: create_pi() / 2 - compute_arcsin(u)),
    **dict.fromkeys(("arctan2", "atan2"), compute_arctan2),
    **dict.fromkeys(("arccosh", "acosh"), lambda u: _log(u + _sqrt(u - 1) * _sqrt(u + 1))),
    **dict.fromkeys(("arctanh", "atanh"), lambda u: (_log(1 + u) - _log(1 - u)) / 2),
    "sinc": compute_sinc,
    "expit": lambda u: 1 / (1 + _exp(-u)),
    "logit": lambda u: _log(u) - _log(1 - u),
    "log_expit": lambda u: -_log(1 + _exp(-u)),
    "erfcx": lambda u: evaluate_complex_function("wofz", 0, u)[0],
    "erfi": lambda u: _exp(u * u) * evaluate_complex_function("wofz", u, 0)[1],
    "dawsn": compute_dawson,
    "erfcinv": lambda u: apply_function("erfinv", 1 - u),
    "ndtr": lambda u: _erfc(-u / _sqrt(2)) / 2,
    "log_ndtr": lambda u: _log(_erfc(-u / _sqrt(2)) / 2),
    "ndtri": lambda u: _sqrt(2) * apply_function("erfinv", 2 * u - 1),
    "voigt_profile": compute_voigt_profile,
    "fresnel": compute_fresnel,
    "exp1": lambda u: -apply_function("expi", -_require_positive(u)),
    "sici": lambda u: np.stack([apply_function("sine_integral", u), apply_function("cosine_integral", u)]),
    "loggamma": lambda u: _gammaln(_require_positive(u)),
    "beta": lambda a, b: _gamma(a) * _gamma(b) / _gamma(a + b),
    "betaln": lambda a, b: _gammaln(a) + _gammaln(b) - _gammaln(a + b),
    **dict.fromkeys(("digamma", "psi"), partial(evaluate_family, "polygamma", 0)),
    **{name: partial(evaluate_family, name) for name in ("polygamma", "hyp0f1", "gammainc", "gammaincc")},
    **{f"{kind}v": partial(evaluate_family, name) for kind, name in _BESSEL_FAMILIES.items()},
    **{f"{kind}n": partial(evaluate_family, _BESSEL_FAMILIES[kind]) for kind in "jyk"},
    **{f"{kind}{n}": partial(evaluate_family, name, n) for kind, name in _BESSEL_FAMILIES.items() for n in (0, 1)},
    "ive": compute_scaled_bessel_i,
    "kve": partial(evaluate_family, "scaled_bessel_k"),
    **{f"i{n}e": partial(compute_scaled_bessel_i, n) for n in (0, 1)},
    **{f"k{n}e": partial(evaluate_family, "scaled_bessel_k", n) for n in (0, 1)},
}
SPECIAL_OPERATIONS: dict[str, Function] = {
    **{name: _trace_arguments(operation) for name, operation in _REAL_OPERATIONS.items()},
    "wofz": partial(_apply_complex_primitive, "wofz"),
    "angle": compute_angle,
    "xlogy": compute_xlogy,
    "xlog1py": partial(compute_xlogy, offset=1),
    "spherical_jn": compute_spherical_jn,
    "spherical_yn": partial(compute_spherical_second_kind, "bessel_y"),
    "spherical_kn": partial(compute_spherical_second_kind, "bessel_k"),
    "hankel1": partial(compute_hankel, 1),
    "hankel2": partial(compute_hankel, -1),
    "logsumexp": compute_logsumexp,
    "softmax": compute_softmax,
}
COMPLEX_SPECIAL_OPERATIONS: dict[str, Function] = {
    "loggamma": partial(_apply_complex_primitive, "loggamma"),
    "erfc": compute_complex_erfc,
    "erf": lambda z: 1 - compute_complex_erfc(z),
    "erfcx": lambda z: _apply_complex_primitive("wofz", dispatch_operation("multiply", 1j, z)),
    "log10": lambda z: dispatch_operation("log", z) / _log(10),
}

# The functions that are not ufuncs of the same name.
for _name in ("polygamma", "spherical_jn", "spherical_yn", "spherical_kn", "logsumexp", "softmax"):
    register_function(f"scipy.special.{_name}")(partial(dispatch_operation, _name))
for _name in ("fresnel", "sici"):  # a formula has no tuples, so the operations stack their two results
    register_function(f"scipy.special.{_name}")(partial(lambda name, u: tuple(dispatch_operation(name, u)), _name))
for _function, _name in ((math.erf, "erf"), (math.erfc, "erfc"), (math.gamma, "gamma"), (math.lgamma, "gammaln")):
    register_function(_function)(partial(dispatch_operation, _name))

"""The operations of formulas and traced functions, by their NumPy names.

Importing this module imports every module of the package, which registers the implementations of library functions.
"""

import difflib
from functools import partial
from typing import Any

import numpy as np
lazy from scipy import special

from certlm.core.graph.functions import FUNCTIONS
from certlm.core.graph.node import check_size
from certlm.errors import InputError
from certlm.modeling.operations import array_operations as arrays
from certlm.modeling.operations import matrix_operations as matrices
from certlm.modeling.operations import meshes, numpy_functions, rearrangement, scipy_functions  # noqa: F401
from certlm.modeling.operations.array_operations import JOIN_FUNCTIONS, apply_function, join_arrays, to_integer_array
from certlm.modeling.operations.comparisons import COMPARISON_OPERATIONS
from certlm.modeling.operations.complex_operations import COMPLEX_OPERATIONS
from certlm.modeling.operations.contractions import contract_tensors
from certlm.modeling.operations.convolutions import correlate_vectors
from certlm.modeling.operations.interpolation import interpolate_linearly
from certlm.modeling.operations.linear_algebra import (  # noqa: F401
    fourier,
    least_squares,
    matrix_functions,
    solves,
    sparse_constructors,
)
from certlm.modeling.operations.piecewise_operations import PIECEWISE_OPERATIONS
from certlm.modeling.operations.reductions import compute_mean, compute_sum
from certlm.modeling.operations.selection import SELECTION_OPERATIONS
from certlm.modeling.operations.special_operations import COMPLEX_SPECIAL_OPERATIONS, SPECIAL_OPERATIONS
from certlm.modeling.tracing.dispatch import call_function
from certlm.modeling.tracing.function_operations import FUNCTION_OPERATIONS, intercept_operation
from certlm.modeling.tracing.registry import dispatch_operation, index_by_name
from certlm.modeling.tracing.rewrites import UnsupportedOperationError, create_unsupported_error
from certlm.modeling.tracing.traced_array import to_array, to_traced_array
from certlm.modeling.tracing.values import Function, Traced, is_complex

type Operations = dict[str, Function]


def _call_with_integers(function: Function, array_count: int, *arguments: Any) -> Any:
    """In a formula every number is a traced array, also an axis or a count, which follow `array_count` arrays."""
    parameters = [
        value if isinstance(value, str) else to_integer_array(to_traced_array(value)).tolist()
        for value in arguments[array_count:]
    ]
    parameters = [tuple(value) if isinstance(value, list) else value for value in parameters]
    operands = list(map(to_array, arguments[:array_count]))
    if function in (np.tile, np.repeat, np.pad) and parameters:
        check_size(_bound_result_size(function, operands[0], np.array(parameters[0], object)))
    if function in (np.kron, np.tensordot) and (function is np.kron or parameters == [0]):
        check_size(operands[0].size * operands[1].size)
    return call_function(function, *operands, *parameters)


def _bound_result_size(function: Function, array: Any, counts: Any) -> int:
    if function is np.pad:
        return int(np.prod(np.broadcast_to(counts, (array.ndim, 2)).sum(axis=1) + array.shape))
    return int(array.size * (counts.prod() if function is np.tile else counts.max()))


# These call NumPy's function, which has a registered implementation or is traced as library code.
_DELEGATING_OPERATIONS: Operations = {
    **{
        name: partial(_call_with_integers, getattr(np, name), 1)
        for name in "prod cumprod trace roll flip tile repeat pad".split()
    },
    **{
        name: partial(_call_with_integers, getattr(np, name), 2)
        for name in "kron tensordot polyval gradient trapezoid".split()
    },
    "norm": partial(_call_with_integers, np.linalg.norm, 1),
    "correlate": correlate_vectors,  # type: ignore[has-type]
    "einsum": contract_tensors,
    "interp": interpolate_linearly,
}
_ELEMENTWISE_OPERATIONS: Operations = {
    **{
        alias: partial(apply_function, name)
        for name, function in FUNCTIONS.items()
        if name not in ("unit_step", "require_branch")
        for alias in (name, *function.numpy_aliases)
    },
    "tan": lambda value: apply_function("sin", value) / apply_function("cos", value),
    "expm1": lambda value: dispatch_operation("exp", value) - 1,
    "log1p": lambda value: dispatch_operation("log", dispatch_operation("add", 1, value)),
}
OPERATIONS: Operations = {
    **_ELEMENTWISE_OPERATIONS,
    **FUNCTION_OPERATIONS,
    **COMPARISON_OPERATIONS,
    **SELECTION_OPERATIONS,
    **PIECEWISE_OPERATIONS,
    **SPECIAL_OPERATIONS,
    **_DELEGATING_OPERATIONS,
    **index_by_name(arrays.add, arrays.multiply, arrays.negative, arrays.power, arrays.cumsum, arrays.convolve),
    **index_by_name(arrays.reshape, arrays.ravel, arrays.transpose, matrices.matmul, matrices.dot, matrices.diag),
    **index_by_name(matrices.zeros, matrices.ones, matrices.eye, matrices.arange, matrices.linspace),
    **index_by_name(meshes.laplacian, meshes.cell_widths),
    **index_by_name(meshes.mass_matrix, meshes.stiffness_matrix, meshes.h1_matrix),
    "mean": lambda value, axis=None: compute_mean(value, None if axis is None else arrays.to_integer(axis)),
    "flatten": arrays.ravel,
    "sum": lambda value, axis=None: compute_sum(value, None if axis is None else arrays.to_integer(axis)),
    "square": lambda value: arrays.power(value, 2),
    "subtract": lambda left, right: arrays.add(left, arrays.negative(right)),
    "divide": lambda left, right: arrays.multiply(left, apply_function("reciprocal", right)),
    **dict.fromkeys(("positive", "copy", "conj", "conjugate"), lambda value: arrays.multiply(1, value)),
    "diff": lambda value: to_traced_array(value)[..., 1:] - to_traced_array(value)[..., :-1],
    "outer": lambda left, right: arrays.ravel(left)[:, None] * arrays.ravel(right),
    **{function.__name__: partial(join_arrays, function) for function in JOIN_FUNCTIONS},
    "real": to_traced_array,
    "imag": lambda value: arrays.multiply(0, value),
    "solve": solves.solve,
    "inv": matrix_functions.invert_matrix,
    "expm": matrix_functions.exponentiate_matrix,
    "matrix_power": matrix_functions.compute_matrix_power,
    "det": matrix_functions.compute_determinant,
    **{name: fourier.TRANSFORMS[name] for name in ("fft", "ifft", "rfft", "irfft", "fft2", "ifft2")},
}
_COMPLEX_OPERATIONS: Operations = COMPLEX_OPERATIONS | COMPLEX_SPECIAL_OPERATIONS


def apply_operation(name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if name not in OPERATIONS:
        raise _create_unknown_name_error(name)
    if (result := intercept_operation(name, arguments, options)) is not None:
        return result
    for argument in arguments:
        _reject_matrix_class(name, argument)
    operations = _COMPLEX_OPERATIONS if name in _COMPLEX_OPERATIONS and is_complex(arguments) else OPERATIONS
    return operations[name](*arguments, **options)


def _create_unknown_name_error(name: str) -> InputError:
    """Only a name that NumPy and SciPy do not define can be a misspelling."""
    for module in (np, special):
        if name in vars(module):
            return create_unsupported_error(f"{module.__name__}.{name}")
    matches = difflib.get_close_matches(name[:40], OPERATIONS, n=3, cutoff=0.8)
    if matches and not name.startswith("_") and name not in vars(np.linalg):
        return UnsupportedOperationError(
            f"{name:.40} is not a supported operation. Similar names: {', '.join(matches)}"
        )
    return create_unsupported_error(name[:40])


def _reject_matrix_class(name: str, value: Any) -> None:
    """For these classes * is the matrix product, and so it is for what is computed from them."""
    if isinstance(value, Traced | float):
        return
    if isinstance(value, list | tuple) and any(name == function.__name__ for function in JOIN_FUNCTIONS):
        for part in value:
            _reject_matrix_class("join", part)
    if isinstance(value, np.matrix):
        raise InputError("np.matrix gives * and ** another meaning; convert it with np.asarray")
    if name not in ("matmul", "solve") and any(kind.__name__ == "spmatrix" for kind in type(value).__mro__):
        raise InputError("a SciPy sparse matrix gives * another meaning; use @, or convert it with csr_array")


def is_formula_operation(function: Function) -> bool:
    """Whether the operation with the name of `function` implements it, rather than calls it."""
    name = getattr(function, "__name__", "")
    is_implemented = name in OPERATIONS and name not in _DELEGATING_OPERATIONS
    return is_implemented and function in (getattr(np, name, None), np.linalg.solve)

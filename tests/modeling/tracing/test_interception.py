"""Library calls are intercepted wherever the user's code makes them, and only during the tracing call."""

import contextlib
import functools
import linecache
import math
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from math import exp

import numpy as np
import pytest
from numpy import zeros
from scipy import ndimage, sparse

import certlm
from certlm.core.graph.node import sort_topologically
from tests.modeling.evaluation import assert_matches_numpy

X = np.array([0.7, 1.3, 0.4])
INITIAL_STATE = np.array([1.0, 2.0, 3.0])
WORK_ARRAY = np.zeros(3)
MATRIX = sparse.csr_array(np.arange(9.0).reshape(3, 3))


def fill_with_imported_names(x):
    out = zeros(3)
    for index, value in enumerate(x):
        out[index] = exp(value) + float(value)
    return MATRIX @ out


def import_locally(x):
    from math import sin

    import numpy

    out = numpy.empty(2)
    out[:] = sin(x[0]), x[1]
    return out


def scale_with_defaults(scale, x, allocate=np.ones, library=math):
    out = allocate(3)
    out[X > 0.5] *= scale * library.log(x[0])
    return out


def create_closure(function):
    return lambda x: [function(value) for value in x]


def set_boundary(u, value):
    u[0] = u[-1] = value


def update_copy_of_global(x):
    u = INITIAL_STATE.copy()
    interior = u[1:]
    set_boundary(u, x[0])
    u[1:] += x[1] * u[:-1]
    return 2 * u + interior.sum()


def accumulate_into_plain_array(x):
    total = 0 * INITIAL_STATE
    total += x
    total *= 2
    return total


def reuse_global_buffer(x):
    WORK_ARRAY[1:] = x[:2]
    return WORK_ARRAY**2


def fill_nested_containers(x):
    fields = {"u": [np.zeros(3), np.zeros(3, complex)]}
    np.add.at(fields["u"][0], [0, 0, 2], x)
    fields["u"][1].imag[::2] = x[:2]
    return fields["u"][0] + fields["u"][1]


def use_array_as_numbers(x):
    counts = np.zeros(3)
    counts[1:] = 0.1, 2.9
    counts += 0.2
    assert isinstance(counts, np.ndarray) and counts[1] == 0.1 + 0.2 and counts.max() > 3
    return x[counts.astype(int) % 3] * ndimage.median_filter(counts, 2) * memoryview(counts)[1]


def update_mask(x):
    mask = x > 0.5
    mask[0] = 0
    mask &= x < 2
    return np.where(mask, x, 0) + x[mask].sum()


class Model:
    def __init__(self):
        self.activation, self.state = math.tanh, np.ones(3)

    def __call__(self, x):
        self.state[1] = self.activation(x[0])
        return self.state * np.asarray(x, dtype=float)


@pytest.mark.parametrize(
    "function",
    [
        fill_with_imported_names,
        import_locally,
        functools.partial(scale_with_defaults, 2),
        create_closure(math.cos),
        update_copy_of_global,
        accumulate_into_plain_array,
        reuse_global_buffer,
        fill_nested_containers,
        use_array_as_numbers,
        update_mask,
        lambda x: np.tile(reps=2, A=x.view(float)) * float(type(math.pi) is float),
        Model(),
        functools.partial(np.append, INITIAL_STATE),
        lambda x: list(map(float, x)),
        lambda x: np.diff(x > 0.5) * x[0] + np.zeros_like(x > 1, shape=2),
    ],
)
def test_intercepted_function_matches_numpy(function):
    assert_matches_numpy(function, X)


@pytest.mark.parametrize("modules", ["numpy", "math", None])
def test_lambdified_function_matches_numpy(modules):
    sympy = pytest.importorskip("sympy")
    a, b, c = sympy.symbols("a b c")
    function = sympy.lambdify([[a, b, c]], [sympy.exp(-a * b), sympy.sqrt(c) * sympy.atan(a), 1], modules)
    assert_matches_numpy(function, X)


def test_graph_is_linear_in_the_number_of_assignments():
    def accumulate(x):
        u = np.zeros(500)
        for index in range(1, 500):
            u[index] = u[index - 1] * x[0] + x[1]
        return u

    graph = assert_matches_numpy(accumulate, X).instance.forward
    assert sum(node.size for node in sort_topologically([graph])) < 5 * 500


def test_shape_query_keeps_a_matrix_sparse():
    assert_matches_numpy(lambda x: x * np.shape(certlm.laplacian(10**6))[0] * np.ndim(x), X)


def get_library_state():
    return type(np.zeros(1)), type(zeros(1)), np.zeros.__class__, math.exp.__class__, type(float(1))


@pytest.mark.parametrize("should_fail", [False, True])
def test_interception_affects_only_the_tracing_call(should_fail):
    expected_state, expected_globals, states = get_library_state(), dict(globals()), []

    def forward(x):
        get_library_state()
        with ThreadPoolExecutor(1) as executor:
            states.append(executor.submit(get_library_state).result())
        return reuse_global_buffer(x) * (int(x[0]) if should_fail else 1)

    with pytest.raises(certlm.InputError) if should_fail else contextlib.nullcontext():
        certlm.Problem(forward, x0=X, y_delta=X, delta=1)
    assert {*states, get_library_state()} == {expected_state}
    assert globals().keys() == expected_globals.keys()
    assert all(globals()[name] is value for name, value in expected_globals.items())
    assert np.isfinite(WORK_ARRAY).all() and "certlm" not in map(sys.monitoring.get_tool, range(6))


def test_closure_and_attributes_are_restored():
    function, model = create_closure(math.cos), Model()
    certlm.Problem(lambda x: function(x) + model(x), x0=X, y_delta=X, delta=1)
    assert function.__closure__[0].cell_contents is math.cos
    assert model.activation is math.tanh and type(model.state) is np.ndarray


def test_cached_array_is_plain():
    create_grid = functools.cache(lambda: np.ones(3))
    certlm.Problem(lambda x: x * create_grid(), x0=X, y_delta=X, delta=1)
    assert type(create_grid()) is np.ndarray


def assign_to_integer_array(x):
    out = np.zeros_like([1, 2, 3])
    out[:] = x
    return out


@pytest.mark.parametrize(
    ("forward", "call", "rewrite"),
    [
        (lambda x: ndimage.median_filter(x, 2), "ndimage.median_filter(x, 2)", "NumPy's array operations"),
        (lambda x: x.astype(np.float32), "x.astype(np.float32)", "dtype=float"),
        (assign_to_integer_array, "out[:]", "dtype=float"),
    ],
)
def test_error_names_file_line_call_and_rewrite(forward, call, rewrite):
    with pytest.raises(certlm.InputError) as error:
        certlm.Problem(forward, x0=X, y_delta=X, delta=1)
    filename, line_number = re.match(r"forward: (.*?), line (\d+), `", str(error.value)).groups()
    assert filename == __file__ and call in linecache.getline(filename, int(line_number))
    assert f"`{call}" in str(error.value) and rewrite in str(error.value)

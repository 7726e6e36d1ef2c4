"""Error messages for library calls that cannot be traced. The tests execute each code span in backticks."""

from itertools import takewhile

from certlm.errors import InputError

COMPILED_CODE_REWRITE = (
    "compiled code cannot be traced, and no general rewrite exists; port it to Python with NumPy's array operations"
)
RANDOM_REWRITE = (
    "forward must be deterministic; draw the samples once, outside forward, as in "
    "`z = np.random.default_rng(0).standard_normal(n)`, and transform them inside it, as in `u = mean + sigma * z`. "
    "No rewrite exists for a discrete distribution whose parameters depend on x"
)
_NUMBA_REWRITE = "it is compiled code; call the Python function that it wraps, as in `u = f.py_func(x)`"
_FIXED_STEP_REWRITE = (
    "it chooses its steps from the values of x; use a fixed number of steps, such as `for k in range(n): "
    "k1 = f(t[k], u[k]); k2 = f(t[k] + dt / 2, u[k] + dt / 2 * k1); u[k + 1] = u[k] + dt * k2`"
)
_BOUNDARY_VALUE_REWRITE = (
    "it chooses its mesh from the values of x; use finite differences on a fixed mesh, such as "
    "`u = np.linalg.solve((2 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)) / h**2 + np.diag(q), f)` for "
    "-u'' + q u = f with zero boundary values, and a fixed number of Newton steps for a nonlinear equation"
)
_QUADRATURE_REWRITE = (
    "it chooses its nodes from the values of x; use fixed nodes for each variable on a finite interval, such as "
    "`s, w = np.polynomial.legendre.leggauss(40); u = (b - a) / 2 * w @ f(a + (b - a) * (s + 1) / 2)`"
)
_ROOT_REWRITE = (
    "it iterates to a tolerance; use a fixed number of Newton steps, such as "
    "`for _ in range(8): u = u - g(u) / dg(u)`, with np.linalg.solve(dg(u), g(u)) as the step for a system"
)
_MINIMIZATION_REWRITE = (
    "it iterates to a tolerance; use a fixed number of Newton steps, such as "
    "`for _ in range(8): u = u - np.linalg.solve(hessian(u), gradient(u))`. "
    "No general rewrite exists for active inequality constraints"
)
_FIT_REWRITE = (
    "it iterates to a tolerance; use a fixed number of Gauss-Newton steps, such as "
    "`for _ in range(8): J = jacobian(u); u = u - np.linalg.solve(J.T @ J, J.T @ residual(u))`"
)
_EIGENVALUE_REWRITE = (
    "eigenvalues have no graph, and no rewrite gives the whole spectrum. For the simple real eigenvalue of A nearest "
    "to a constant shift, use inverse iteration from a constant vector v: "
    "`for _ in range(20): v = np.linalg.solve(A - shift * np.eye(len(A)), v); v = v / np.sqrt(v @ v)`, then "
    "`u = v @ A @ v`. Singular values are the square roots of the eigenvalues of A.T @ A. For a function of a matrix, "
    "use solve, expm or matrix_power"
)
_QR_REWRITE = (
    "for a real A of full column rank, write `R = np.linalg.cholesky(A.T @ A).T; Q = A @ np.linalg.inv(R)`, "
    "which are the reduced factors with a positive diagonal in R"
)
_MONOTONE_SPLINE_REWRITE = (
    "its slopes are piecewise functions of the data, and no exact rewrite exists; choose another interpolant, such as "
    "`u = scipy.interpolate.CubicSpline(t, y)(points)`, or np.interp(points, t, y), which preserves monotonicity"
)
_ROTATION_REWRITE = (
    "use a rotation matrix. For a rotation vector v, write `R = scipy.linalg.expm(np.cross(np.eye(3), v))`; for Euler "
    "angles, multiply one such matrix for each axis; for a constant rotation, use its as_matrix(). "
    "Then apply(points) is `u = points @ R.T`"
)
_DENSE_MODULES = "numpy.linalg scipy.linalg"
_REWRITES = {
    f"{module_name}.{name}": rewrite
    for module_names, names, rewrite in (
        ("scipy.integrate", "solve_ivp odeint ode", _FIXED_STEP_REWRITE),
        ("scipy.integrate", "solve_bvp", _BOUNDARY_VALUE_REWRITE),
        ("scipy.integrate", "quad quad_vec dblquad tplquad nquad", _QUADRATURE_REWRITE),
        ("scipy.optimize", "fsolve root root_scalar brentq brenth ridder bisect newton fixed_point", _ROOT_REWRITE),
        ("numpy", "roots", _ROOT_REWRITE),
        ("scipy.optimize", "minimize nnls linprog", _MINIMIZATION_REWRITE),
        ("scipy.optimize", "least_squares leastsq curve_fit", _FIT_REWRITE),
        (_DENSE_MODULES, "eig eigh eigvals eigvalsh svd svdvals", _EIGENVALUE_REWRITE),
        ("scipy.linalg", "eigh_tridiagonal eigvalsh_tridiagonal eig_banded", _EIGENVALUE_REWRITE),
        ("scipy.sparse.linalg", "eigs eigsh svds", _EIGENVALUE_REWRITE),
        (_DENSE_MODULES, "qr", _QR_REWRITE),
        (
            "scipy.sparse.linalg",
            "cg cgs bicg bicgstab gmres lgmres minres qmr",
            "it iterates to a tolerance; write `u = scipy.sparse.linalg.spsolve(A, b)`",
        ),
        (
            "scipy.fft",
            "dct idct dst idst",
            "multiply by its matrix, such as `u = scipy.fft.dct(np.eye(n), axis=0) @ x`",
        ),
        ("scipy.interpolate", "PchipInterpolator pchip_interpolate Akima1DInterpolator", _MONOTONE_SPLINE_REWRITE),
        ("scipy.spatial.transform", "Rotation", _ROTATION_REWRITE),
    )
    for module_name in module_names.split()
    for name in names.split()
}


class UnsupportedOperationError(InputError):
    """An operation that has neither an implementation nor a rewrite."""


def create_unsupported_error(name: str) -> UnsupportedOperationError:
    return UnsupportedOperationError(
        f"{name} is not a supported operation, and no general rewrite exists; "
        "if it has a formula or a series, write that with NumPy's array operations"
    )


def get_public_name(module_name: str, qualified_name: str) -> str:
    """The name of a function, or of a method's class, without the private part of its module path."""
    parts = takewhile(lambda part: not part.startswith("_"), module_name.split("."))
    return ".".join(filter(None, [*parts, qualified_name.partition(".")[0]]))


def get_rewrite(module_name: str, qualified_name: str) -> str | None:
    """Why a library function cannot be traced, and what to write instead."""
    if module_name.startswith("numpy.random"):
        return f"numpy.random cannot be traced: {RANDOM_REWRITE}"
    if module_name.startswith("numba."):
        return f"a numba function cannot be traced: {_NUMBA_REWRITE}"
    name = get_public_name(module_name, qualified_name)
    return f"{name} cannot be traced: {_REWRITES[name]}" if name in _REWRITES else None

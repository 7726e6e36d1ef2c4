"""The benchmark problems: each gives certlm its arguments, and the binary64 baselines F, F'v and F'^t w."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special
from scipy.linalg import convolution_matrix
from scipy.sparse.linalg import splu

Array = NDArray[np.floating[Any]]
Map = Callable[[Array], Array]

KERNELS: dict[str, Callable[[Array, Array], Array]] = {
    "green": lambda s, t: 8 * np.minimum(s, t) * (1 - np.maximum(s, t)),
    "gaussian": lambda s, t: 6 * np.exp(-(((s - t) / 0.08) ** 2)),
    "volterra": lambda s, t: 2.0 * (t <= s),
}

SCALAR = {
    "forward": "exp(x)",
    "x0": [0],
    "y_delta": ["1.454992"],
    "delta": "1e-6",
    "sigma": "0.5",
    "tau": 5,
    "max_steps": 400,
    "x_true": ["0.375"],
}


class Linearization(NamedTuple):
    value: Array
    apply: Map
    transpose: Map


class Data(NamedTuple):
    x0: Array
    x_true: Array
    y_delta: Array
    delta: float
    x_weights: Array | float = 1.0
    y_weights: Array | float = 1.0


def apply_outer(u: Array) -> Array:
    return u + np.sin(u) / 4


def compute_outer_slope(u: Array) -> Array:
    return 1 + np.cos(u) / 4


@dataclass(frozen=True)
class Dense:
    """F(x) = g(Ax) with g(u) = u + sin(u)/4, and A the midpoint rule for a kernel on (0, 1)."""

    n: int
    kernel: str = "green"
    data_per_unknown: int = 1
    weighted: bool = False  # a graded mesh, whose cell widths weigh both inner products
    noise: float = 1e-4  # standard deviation of an entry

    sigma: ClassVar[float] = 0.75
    tau: ClassVar[float] = 2
    max_steps: ClassVar[int] = 200

    def build_cells(self, count: int) -> tuple[Array, Array]:
        edges = np.linspace(0, 1, count + 1) ** (2 if self.weighted else 1)
        return (edges[1:] + edges[:-1]) / 2, np.diff(edges)

    @cached_property
    def matrix(self) -> Array:
        (s, _), (t, widths) = self.build_cells(self.n * self.data_per_unknown), self.build_cells(self.n)
        return KERNELS[self.kernel](s[:, None], t) * widths

    @cached_property
    def data(self) -> Data:
        t, widths = self.build_cells(self.n)
        x_true = 1.2 * np.sin(np.pi * t) + np.sin(3 * np.pi * t) / 2
        y = apply_outer(self.matrix @ x_true)
        x_weights, y_weights = (widths, self.build_cells(y.size)[1]) if self.weighted else (1.0, 1.0)
        noise = self.noise * np.random.default_rng(0).standard_normal(y.size)
        delta = 1.01 * float(np.linalg.norm(np.sqrt(y_weights) * noise))  # strictly above, as verify needs
        return Data(np.zeros(self.n), x_true, y + noise, delta, x_weights, y_weights)

    def apply_inner(self, x: Array) -> Array:
        return self.matrix @ x

    def linearize(self, x: Array) -> Linearization:
        u = self.apply_inner(x)
        slope = compute_outer_slope(u)
        return Linearization(apply_outer(u), lambda v: slope * self.apply_inner(v), lambda w: (slope * w) @ self.matrix)

    def compute_jacobian(self, x: Array) -> Array:
        return compute_outer_slope(self.apply_inner(x))[:, None] * self.matrix

    def build_arguments(self) -> dict[str, Any]:
        weights = {"x_weights": self.data.x_weights, "y_weights": self.data.y_weights} if self.weighted else {}
        return {"forward": lambda x: apply_outer(self.apply_inner(x)), **_build_common_arguments(self), **weights}


@dataclass(frozen=True)
class Convolution(Dense):
    """g(k * x), a full convolution with a decaying exponential of n entries."""

    @cached_property
    def taps(self) -> Array:
        t, widths = self.build_cells(self.n)
        return 10 * np.exp(-10 * t) * widths

    @cached_property
    def matrix(self) -> Array:
        return np.asarray(convolution_matrix(self.taps, self.n))

    def apply_inner(self, x: Array) -> Array:
        return np.convolve(self.taps, x)


@dataclass(frozen=True)
class Coefficient:
    """F(x) = u with -Laplace(u) + (x - shift) u = f, by finite differences on m cells a side."""

    m: int
    dimension: int
    shift: int = 0  # above the smallest eigenvalue, the matrix is indefinite

    sigma: ClassVar[float] = 0.5
    tau: ClassVar[float] = 5
    max_steps: ClassVar[int] = 200

    @cached_property
    def laplacian(self) -> Any:
        laplacian_1d = self.m**2 * sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(self.m - 1,) * 2)
        return (laplacian_1d if self.dimension == 1 else sparse.kronsum(laplacian_1d, laplacian_1d)).tocsc()

    @cached_property
    def source(self) -> Array:
        return np.full((self.m - 1) ** self.dimension, 10.0 * self.dimension)

    @cached_property
    def data(self) -> Data:
        t = np.arange(1, self.m) / self.m
        bump = t * (1 - t)
        x_true = 6 * bump if self.dimension == 1 else 32 * np.outer(bump, bump).ravel()
        delta, weight = 1e-6, float(self.m) ** -self.dimension
        noise = 0.9 * delta * (-1.0) ** np.arange(x_true.size) / np.sqrt(weight * x_true.size)
        return Data(np.zeros(x_true.size), x_true, self.linearize(x_true).value + noise, delta, weight, weight)

    def linearize(self, x: Array) -> Linearization:
        # The matrix is symmetric, and this ordering then fills in far less than the default.
        solve = splu((self.laplacian + sparse.diags_array(x - self.shift)).tocsc(), permc_spec="MMD_AT_PLUS_A").solve
        u = solve(self.source)
        return Linearization(u, lambda v: -solve(v * u), lambda w: -u * solve(w))

    def build_arguments(self) -> dict[str, Any]:
        sides, weight = ("m", "1/m") if self.dimension == 1 else ("m, m", "1/m**2")
        return {
            "forward": f"solve(laplacian({sides}) + diag({f'x - {self.shift}' if self.shift else 'x'}), f)",
            "constants": {"m": self.m, "f": self.source},
            "x_weights": weight,
            "y_weights": weight,
            "radius": "1.1",
            **_build_common_arguments(self),
        }


@dataclass(frozen=True)
class Small:
    """A stable problem in two unknowns, whose run is as long as sigma makes it."""

    sigma: str

    def build_arguments(self) -> dict[str, Any]:
        return {
            "forward": "[x[0], x[1], x[0] * x[1]]",
            "x0": [0, 0],
            "y_delta": ["0.36", "0.27", "0.0972"],
            "delta": "1e-8",
            "sigma": self.sigma,
            "tau": "1.1",
            "max_steps": 10_000,
        }


_FIT_MODELS: dict[str, Any] = {
    "exp": lambda t, p: p[0] * np.exp(-p[1] * t),
    "bessel": lambda t, p: p[0] * special.k0(p[1] * t),
    "maximum": lambda t, p: p[0] * np.maximum(t - p[1], 0),
    "branch": lambda t, p: np.array([p[0] * (point - p[1]) if point > p[1] else 0 for point in t]),
}


@dataclass(frozen=True)
class CurveFit:
    """Two parameters and 100 data."""

    model: str

    def build_arguments(self) -> dict[str, Any]:
        forward = partial(_FIT_MODELS[self.model], np.linspace(0.1, 4, 100))
        y = forward(np.array([2, 1.2]))
        return {"forward": forward, "x0": [1.3, 2.7], "y_delta": y, "delta": 1e-3 * np.linalg.norm(y)}


def _build_common_arguments(problem: Dense | Coefficient) -> dict[str, Any]:
    data = {name: getattr(problem.data, name) for name in ("x0", "x_true", "y_delta", "delta")}
    return {**data, "sigma": problem.sigma, "tau": problem.tau, "max_steps": problem.max_steps}

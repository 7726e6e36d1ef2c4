"""Realistic large models, each with the hand-written derivatives that its binary64 baseline uses."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from benchmarks.problems import Array, Data, Linearization


class LargeModel:
    sigma: ClassVar[float] = 0.7
    tau: ClassVar[float] = 2
    max_steps: ClassVar[int] = 200

    def forward(self, x: Any) -> Any:
        """The map that certlm traces."""
        raise NotImplementedError

    def linearize(self, x: Array) -> Linearization:
        raise NotImplementedError

    def build_start_and_solution(self) -> tuple[Array, Array]:
        raise NotImplementedError

    @cached_property
    def data(self) -> Data:
        x0, x_true = self.build_start_and_solution()
        y = self.linearize(x_true).value
        delta, noise = 1e-3 * float(np.linalg.norm(y)), np.random.default_rng(0).standard_normal(y.size)
        return Data(x0, x_true, y + 0.99 * delta * noise / np.linalg.norm(noise), delta)

    def build_arguments(self) -> dict[str, Any]:
        data = {name: getattr(self.data, name) for name in ("x0", "x_true", "y_delta", "delta")}
        return {"forward": self.forward, "sigma": self.sigma, "tau": self.tau, "max_steps": self.max_steps, **data}


@dataclass(frozen=True)
class Groundwater(LargeModel):
    """F(x) = u with -div(x grad u) = 1 on the unit square, and one value of x for each cell."""

    side: int

    @cached_property
    def operators(self) -> tuple[Any, Any]:
        """The gradient, and the mean of the two cells beside each of its edges."""
        line = self.side * sparse.diags_array([1.0, -1.0], offsets=[0, -1], shape=(self.side, self.side - 1))
        nodes, cells, mean = sparse.eye_array(self.side - 1), sparse.eye_array(self.side), abs(line).T / (2 * self.side)
        gradient = sparse.vstack([sparse.kron(line, nodes), sparse.kron(nodes, line)]).tocsr()
        return gradient, sparse.vstack([sparse.kron(cells, mean), sparse.kron(mean, cells)]).tocsr()

    def forward(self, x: Any) -> Any:
        gradient, mean = self.operators
        return np.linalg.solve(gradient.T @ np.diag(mean @ x) @ gradient, np.ones(gradient.shape[1]))

    def linearize(self, x: Array) -> Linearization:
        gradient, mean = self.operators
        divergence, mean_transpose = gradient.T, mean.T
        solve = splu((divergence @ sparse.diags_array(mean @ x) @ gradient).tocsc(), permc_spec="MMD_AT_PLUS_A").solve
        slope = gradient @ (u := solve(np.ones(gradient.shape[1])))
        return Linearization(
            u,
            lambda v: -solve(divergence @ (slope * (mean @ v))),
            lambda w: -(mean_transpose @ (slope * (gradient @ solve(w)))),
        )

    def build_start_and_solution(self) -> tuple[Array, Array]:
        bump = np.sin(np.pi * (np.arange(self.side) + 0.5) / self.side)
        return np.ones(self.side**2), (1 + 0.5 * np.outer(bump, bump) ** 2).ravel()


@dataclass(frozen=True)
class Tomography(LargeModel):
    """F(x) = exp(-P x), where P projects an image along parallel beams."""

    side: int
    angle_count: int = 30

    @cached_property
    def pixels(self) -> Array:
        return np.reshape(np.meshgrid(*2 * [(np.arange(self.side) + 0.5) / self.side - 0.5]), (2, -1))

    @cached_property
    def projector(self) -> Any:
        detector_count, columns, blocks = int(1.5 * self.side) + 2, np.tile(np.arange(self.side**2), 2), []
        for angle in np.pi * np.arange(self.angle_count) / self.angle_count:
            position = np.array([np.cos(angle), np.sin(angle)]) @ self.pixels * self.side + detector_count / 2 - 0.5
            lower = np.floor(position).astype(int)
            weights = np.r_[1 + lower - position, position - lower] / self.side
            blocks.append(
                sparse.coo_array((weights, (np.r_[lower, lower + 1], columns)), (detector_count, self.side**2))
            )
        return sparse.vstack(blocks).tocsr()

    def forward(self, x: Any) -> Any:
        return np.exp(-(self.projector @ x))

    def linearize(self, x: Array) -> Linearization:
        y, transpose = self.forward(x), self.projector.T
        return Linearization(y, lambda v: -y * (self.projector @ v), lambda w: -(transpose @ (y * w)))

    def build_start_and_solution(self) -> tuple[Array, Array]:
        u, v = self.pixels
        return np.zeros(u.size), 1.0 * (u**2 + v**2 < 0.16) + 0.5 * ((u - 0.1) ** 2 + v**2 < 0.02)


@dataclass(frozen=True)
class LongSeries(LargeModel):
    """An exponential decay with an offset: three unknowns and many data."""

    row_count: int

    @cached_property
    def times(self) -> Array:
        return np.linspace(0, 5, self.row_count)

    def forward(self, x: Any) -> Any:
        return x[0] * np.exp(-x[1] * self.times) + x[2]

    def linearize(self, x: Array) -> Linearization:
        decay = np.exp(-x[1] * self.times)
        columns = np.array([decay, -x[0] * self.times * decay, np.ones(self.row_count)])
        return Linearization(x[0] * decay + x[2], lambda v: v @ columns, lambda w: columns @ w)

    def build_start_and_solution(self) -> tuple[Array, Array]:
        return np.array([1.0, 1, 0]), np.array([2, 0.7, 0.1])

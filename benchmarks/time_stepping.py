"""Time-stepping models. Their binary64 baselines carry the whole Jacobian through one pass of the loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from benchmarks.large_models import LargeModel
from benchmarks.problems import Array, Linearization


def _create_linearization(value: Array, jacobian: Array) -> Linearization:
    return Linearization(value, lambda v: jacobian @ v, lambda w: w @ jacobian)


@dataclass(frozen=True)
class LotkaVolterra(LargeModel):
    """Four rate constants, from 20 samples of both populations up to time 10."""

    step_count: int

    def _integrate_rates(self, compute_rates: Callable[[Any], Any], u: Any) -> Any:
        dt, states = 10 / self.step_count, []
        for _ in range(self.step_count):
            k1 = compute_rates(u)
            k2 = compute_rates(u + dt / 2 * k1)
            k3 = compute_rates(u + dt / 2 * k2)
            u = u + dt / 6 * (k1 + 2 * k2 + 2 * k3 + compute_rates(u + dt * k3))
            states.append(u)
        return np.array(states)[:: self.step_count // 20]

    def forward(self, x: Any) -> Any:
        def compute_rates(u: Any) -> Any:
            return np.array([x[0] * u[0] - x[1] * u[0] * u[1], x[2] * u[0] * u[1] - x[3] * u[1]])

        return self._integrate_rates(compute_rates, np.ones(2)).ravel()

    def linearize(self, x: Array) -> Linearization:
        a, b, c, d = x.tolist()

        def compute_rates(state: Array) -> Array:
            """Column 0 has the populations, and the others their derivatives."""
            u, v = state[:, 0].tolist()
            forcing = np.array([[b * u * v, u, -u * v, 0, 0], [-c * u * v, 0, 0, u * v, -v]])
            return np.array([[a - b * v, -b * u], [c * v, c * u - d]]) @ state + forcing  # type: ignore[no-any-return]

        states = self._integrate_rates(compute_rates, np.eye(1, 5).repeat(2, axis=0)).reshape(-1, 5)
        return _create_linearization(states[:, 0], states[:, 1:])

    def build_start_and_solution(self) -> tuple[Array, Array]:
        return np.array([1.55, 1.02, 0.97, 3.1]), np.array([1.5, 1, 1, 3])


@dataclass(frozen=True)
class ExplicitHeat(LargeModel):
    """The absorption x in u_t = u_ss - x u, from the final temperature, by the explicit Euler method."""

    step_count: int
    cell_count: int

    @cached_property
    def grid(self) -> Array:
        return np.arange(1, self.cell_count) / self.cell_count

    @cached_property
    def laplacian(self) -> Array:
        size = self.cell_count - 1
        return (2 * np.eye(size) - np.eye(size, k=1) - np.eye(size, k=-1)) * self.cell_count**2

    @property
    def time_step(self) -> float:
        return 0.45 / self.cell_count**2

    def forward(self, x: Any) -> Any:
        u = np.sin(np.pi * self.grid)
        for _ in range(self.step_count):
            u = u - self.time_step * (self.laplacian @ u + x * u)
        return u

    def linearize(self, x: Array) -> Linearization:
        propagator = np.eye(x.size) - self.time_step * (self.laplacian + np.diag(x))
        u, jacobian = np.sin(np.pi * self.grid), np.zeros((x.size, x.size))
        for _ in range(self.step_count):
            jacobian = propagator @ jacobian
            jacobian.flat[:: x.size + 1] -= self.time_step * u
            u = propagator @ u
        return _create_linearization(u, jacobian)

    def build_start_and_solution(self) -> tuple[Array, Array]:
        return 0 * self.grid, 6 * self.grid * (1 - self.grid)

"""Functions in binary64: their values at Gauss nodes, and an orthonormal basis of piecewise polynomials."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from flint import arb
from numpy.polynomial import chebyshev, legendre
from scipy import fft, linalg, special

from certlm.core.arithmetic.vector import Array
from certlm.core.spaces.functions.model import FunctionModel
from certlm.core.spaces.functions.polynomial import Partition, Polynomial
from certlm.core.spaces.functions.sobolev import SobolevModel


def convert_coefficients(polynomial: Polynomial) -> Array:
    """The coefficients of T_k in binary64, with one row for each piece."""
    shift, rows = max(0, polynomial.bit_length - 200), np.zeros((len(polynomial.pieces), polynomial.degree + 1))
    for row, piece in zip(rows, polynomial.pieces, strict=True):
        row[: len(piece)] = [float(c >> shift) for c in piece]
    rows[:, 1:] *= 2
    return np.ldexp(rows, polynomial.exponent + shift)


class Grid:
    """An array of values has the shape (piece, node, column). The basis has `size` polynomials on each piece."""

    def __init__(self, partition: Partition, size: int) -> None:
        self.partition, self.size, self.dimension = partition, size, size * len(partition.widths)
        self.widths, node_count = np.array(partition.widths, float), size + size // 8 + 6
        self.nodes, unit_weights = special.roots_legendre(node_count)
        self.weights = np.outer(self.widths, unit_weights / 2)[:, :, None]
        polynomials, orders = legendre.legvander(self.nodes, node_count), 2 * np.arange(node_count) + 1
        self.to_legendre = polynomials[:, :-1].T * unit_weights * orders[:, None] / 2
        antiderivatives = polynomials[:, 1:] - np.column_stack([-polynomials[:, 0], polynomials[:, :-2]])
        self._local_integral = antiderivatives / (2 * orders) @ self.to_legendre
        self._basis = polynomials[:, :size] * np.sqrt(orders[:size])
        samples = legendre.legvander(chebyshev.chebpts1(size)[::-1], size - 1) * np.sqrt(orders[:size])
        self._to_chebyshev = fft.dct(samples, axis=0) / (2 * size)
        self._cosines = np.zeros((0, node_count))

    def sample_model(self, model: FunctionModel) -> Array:
        coefficients = convert_coefficients(model.polynomial)
        if (length := coefficients.shape[1]) > len(self._cosines):
            self._cosines = chebyshev.chebvander(self.nodes, length + length // 2).T
        return (coefficients @ self._cosines[:length])[:, :, None]  # type: ignore[no-any-return]

    def integrate_whole(self, values: Array) -> Array:
        return np.einsum("pn,pnc->c", self.weights[:, :, 0], values)  # type: ignore[no-any-return]

    def integrate_left(self, values: Array) -> Array:
        totals = self.weights.transpose(0, 2, 1) @ values
        return self._local_integral @ values * self.widths[:, None, None] + (totals.cumsum(axis=0) - totals)  # type: ignore[no-any-return]

    def integrate_right(self, values: Array) -> Array:
        return self.integrate_whole(values) - self.integrate_left(values)

    def evaluate_breakpoints(self, values: Array) -> Array:
        signs = (-1.0) ** np.arange(len(self.nodes))
        return np.vstack([signs @ self.to_legendre @ values[0], self.to_legendre.sum(axis=0) @ values])

    def expand_coordinates(self, coordinates: Array) -> Array:
        blocks = coordinates.reshape(len(self.widths), self.size, -1)
        return self._basis @ blocks / np.sqrt(self.widths)[:, None, None]  # type: ignore[no-any-return]

    def project_values(self, values: Array) -> Array:
        blocks = self._basis.T @ (values * self.weights) / np.sqrt(self.widths)[:, None, None]
        return blocks.reshape(self.size * len(self.widths), -1)  # type: ignore[no-any-return]

    def project_element(self, element: Any) -> Array:
        """The inner products of an element of X with the basis."""
        return self.project_values(self.sample_model(element))[:, 0]

    def create_element(self, coordinates: Array) -> Any:
        rows = coordinates.reshape(-1, self.size) @ self._to_chebyshev.T / np.sqrt(self.widths)[:, None]
        exponent = math.frexp(abs(rows).max())[1] - 60
        pieces = tuple(map(tuple, np.ldexp(rows, -exponent).astype(np.int64).tolist()))
        return FunctionModel(Polynomial(self.partition, pieces, exponent))


class SobolevGrid(Grid):
    """The basis of H1 orthonormalizes the constant 1 and the antiderivatives of the basis of L2."""

    def __init__(self, partition: Partition, size: int) -> None:
        super().__init__(partition, size)
        self.dimension += 1
        values = self.integrate_left(super().expand_coordinates(np.eye(self.dimension)[1:]))
        values[:, :, 0] = 1
        weighted = (values * np.sqrt(self.weights)).reshape(-1, self.dimension)
        gram = weighted.T @ weighted + np.diag(np.arange(self.dimension) > 0)
        self._orthonormalizer = linalg.solve_triangular(linalg.cholesky(gram), np.eye(self.dimension))
        self._values = values @ self._orthonormalizer

    def expand_coordinates(self, coordinates: Array) -> Array:
        return self._values @ coordinates  # type: ignore[no-any-return]

    def project_element(self, element: Any) -> Array:
        values = np.einsum(
            "pn,pnc->c", (self.sample_model(element.enclose_values()) * self.weights)[..., 0], self._values
        )
        return values + super().project_element(element.slope) @ self._orthonormalizer[1:]  # type: ignore[no-any-return]

    def create_element(self, coordinates: Array) -> Any:
        components = self._orthonormalizer @ coordinates
        return SobolevModel(arb(components[0]), super().create_element(components[1:]))


@lru_cache(maxsize=2)
def get_grid(partition: Partition, size: int, is_sobolev: bool) -> Grid:
    return (SobolevGrid if is_sobolev else Grid)(partition, size)

"""An uncertified Legendre-Galerkin run in binary64 for a problem on functions. It shares no code with certlm."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.polynomial import legendre
from scipy import linalg, optimize


class Dual:
    """Values, and their Jacobian with respect to the coordinates of x."""

    __array_ufunc__ = None

    def __init__(self, value, jacobian):
        self.value, self.jacobian = value, jacobian

    def __add__(self, other):
        return Dual(self.value + get_value(other), self.jacobian + get_jacobian(other))

    def __mul__(self, other):
        jacobian = np.reshape(get_value(other), (-1, 1)) * self.jacobian
        if isinstance(other, Dual):
            jacobian = jacobian + self.value[:, None] * other.jacobian
        return Dual(self.value * get_value(other), jacobian)

    def __pow__(self, exponent):
        return Dual(self.value**exponent, (exponent * self.value ** (exponent - 1))[:, None] * self.jacobian)

    def __rmatmul__(self, matrix):
        return Dual(matrix @ self.value, matrix @ self.jacobian)

    def __neg__(self):
        return self * -1

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    def __truediv__(self, other):
        return self * other**-1.0

    def __rtruediv__(self, other):
        return self**-1.0 * other

    __radd__, __rmul__ = __add__, __mul__


def get_value(operand):
    return operand.value if isinstance(operand, Dual) else operand


def get_jacobian(operand):
    return operand.jacobian if isinstance(operand, Dual) else 0


def define_function(function, derivative):
    def apply_function(u):
        if not isinstance(u, Dual):
            return function(u)
        return Dual(function(u.value), derivative(u.value)[:, None] * u.jacobian)

    return apply_function


FUNCTIONS = {
    "exp": define_function(np.exp, np.exp),
    "log": define_function(np.log, np.reciprocal),
    "sqrt": define_function(np.sqrt, lambda u: 0.5 / np.sqrt(u)),
    "sin": define_function(np.sin, np.cos),
    "cos": define_function(np.cos, lambda u: -np.sin(u)),
    "tanh": define_function(np.tanh, lambda u: np.cosh(u) ** -2),
    "atan": define_function(np.arctan, lambda u: 1 / (1 + u * u)),
}


class Collocation:
    """Functions by their values at `node_count` Gauss nodes on each piece."""

    def __init__(self, breakpoints, node_count):
        self.breakpoints, self.node_count = np.array(breakpoints, float), node_count
        nodes, weights = legendre.leggauss(node_count)
        widths, vandermonde = np.diff(self.breakpoints), legendre.legvander(nodes, node_count)
        self.t = np.concatenate([a + (b - a) * (nodes + 1) / 2 for a, b in pairwise(self.breakpoints)])
        self.weights = np.outer(widths, weights / 2).ravel()
        self.to_legendre = np.linalg.inv(vandermonde[:, :-1])
        local = vandermonde @ legendre.legint(self.to_legendre, lbnd=-1) / 2
        earlier_pieces = np.kron(np.tri(len(widths), k=-1), np.ones_like(local))
        self.volterra = np.kron(np.diag(widths), local) + earlier_pieces * self.weights

    def build_interpolation(self, points):
        points = np.ravel(points)
        pieces = np.clip(np.searchsorted(self.breakpoints, points) - 1, 0, len(self.breakpoints) - 2)
        positions = 2 * (points - self.breakpoints[pieces]) / np.diff(self.breakpoints)[pieces] - 1
        rows = np.zeros((len(points), len(self.breakpoints) - 1, self.node_count))
        rows[np.arange(len(points)), pieces] = legendre.legvander(positions, self.node_count - 1) @ self.to_legendre
        return rows.reshape(len(points), -1)

    def compute_norm(self, values):
        return np.sqrt(self.weights @ values**2)

    def build_kernel_matrix(self, kernel):
        """`kernel(t, s, sign)` is analytic for each sign of t - s."""
        t, s = np.meshgrid(self.t, self.t, indexing="ij")
        return kernel(t, s, 1) * self.volterra + kernel(t, s, -1) * (self.weights - self.volterra)

    def solve_dirichlet(self, a, q, f):
        """Solves for the flux p = a u' and its initial value; the Jacobian follows from the residual's."""
        V, size, b = self.volterra, len(self.t), (a + 0 * self.t) ** -1.0
        b_value, q_value = get_value(b), get_value(q) + 0 * self.t
        matrix = np.eye(size) - V * q_value @ V * b_value
        factors = linalg.lu_factor(np.block([[matrix, -np.ones((size, 1))], [self.weights * b_value, 0]]))
        flux = linalg.lu_solve(factors, np.append(-V @ (get_value(f) + 0 * self.t), 0))[:-1]
        slope = b * flux
        if isinstance(residual := V @ (q * (V @ slope) - f), Dual):
            mean = self.weights @ slope.jacobian if isinstance(slope, Dual) else 0 * residual.jacobian[0]
            jacobian = linalg.lu_solve(factors, np.vstack([residual.jacobian, -mean]))[:-1]
            slope = slope + Dual(0 * flux, b_value[:, None] * jacobian)
        return V @ slope

    def convolve(self, u, v):
        """For one piece that starts at 0."""
        if not hasattr(self, "_triangle"):
            fractions = self.t / self.breakpoints[-1]
            self._triangle = self.build_interpolation(np.outer(self.t, fractions)).reshape((len(self.t),) * 3)

        def build_matrix(factor):
            weights = np.outer(self.t / self.breakpoints[-1], self.weights)
            return np.einsum("ij,ijk->ik", (self._triangle @ get_value(factor))[:, ::-1] * weights, self._triangle)

        result = build_matrix(u) @ v
        return result + Dual(0, build_matrix(v) @ u.jacobian) if isinstance(u, Dual) else result

    def evaluate_formula(self, text, **variables):
        """Evaluates one of the benchmark's own formulas. A kernel is written as a lambda in t, s and sign."""
        operators = {
            "cumulative_integral": lambda u: self.volterra @ u,
            "integral": lambda u: self.weights[None] @ u,
            "moments": lambda u, count: self.t ** np.arange(count)[:, None] * self.weights @ u,
            "fredholm": lambda kernel, u: self.build_kernel_matrix(kernel) @ u,
            "evaluate": lambda u, points: self.build_interpolation(points) @ u,
            "convolve": self.convolve,
            "solve_dirichlet": self.solve_dirichlet,
        }
        return eval(text, {**FUNCTIONS, **operators, "pi": np.pi, "t": self.t, **variables})

    def build_orthonormal_basis(self, x_norm):
        """The values of the basis functions, by column. The nodes alias the highest degrees, so these are left out."""
        polynomials = np.linalg.inv(self.to_legendre)[:, : self.node_count * 3 // 4]
        basis = np.kron(np.eye(len(self.breakpoints) - 1), polynomials)
        basis /= np.sqrt(self.weights @ basis**2)
        if x_norm == "L2":
            return basis
        values = np.column_stack([np.ones(len(self.t)), self.volterra @ basis])
        gram = values.T * self.weights @ values + np.diag(np.arange(values.shape[1]) > 0)
        return values @ np.linalg.inv(linalg.cholesky(gram))


@dataclass
class SpectralRun:
    alphas: list[float]
    residual_norms: list[float]
    states: list[np.ndarray]


def run_spectral(fields, collocation):
    """`fields` are those of a problem file with x_true and noise."""

    def evaluate_field(name):
        if isinstance(fields[name], list):
            return np.array([collocation.evaluate_formula(text) for text in fields[name]])
        return collocation.evaluate_formula(fields[name]) + 0 * collocation.t

    basis, x = collocation.build_orthonormal_basis(fields.get("x_norm", "L2")), evaluate_field("x0")
    y_delta = collocation.evaluate_formula(fields["forward"], x=evaluate_field("x_true")) + evaluate_field("noise")
    scale = np.ones(len(y_delta)) if isinstance(fields["noise"], list) else np.sqrt(collocation.weights)
    sigma, run = float(fields["sigma"]), SpectralRun([], [], [])
    while True:
        image = collocation.evaluate_formula(fields["forward"], x=Dual(x, basis))
        residual = scale * (y_delta - image.value)
        run.states.append(x)
        run.residual_norms.append(norm := float(np.linalg.norm(residual)))
        if norm <= float(fields["tau"]) * float(fields["delta"]) or len(run.alphas) == fields.get("max_steps"):
            return run
        left, singular_values, right = linalg.svd(scale[:, None] * image.jacobian, full_matrices=False)
        components = residual @ left
        offset = np.sum((residual - left @ components) ** 2) - (sigma * norm) ** 2

        def compute_excess(log_alpha, offset=offset, components=components, eigenvalues=singular_values**2):
            return offset + np.sum((components / (1 + eigenvalues * np.exp(-log_alpha))) ** 2)

        run.alphas.append(alpha := float(np.exp(optimize.brentq(compute_excess, -70, 30, xtol=1e-14))))
        x = x + basis @ (singular_values * components / (singular_values**2 + alpha) @ right)

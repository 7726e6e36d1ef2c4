"""A problem's forward map and inner products at one precision."""

from fractions import Fraction
from functools import cache

import mpmath
import numpy as np

from tests.reference.algebra import compute_norm, factorize_cholesky, solve_lower
from tests.reference.dual import Dual
from tests.reference.formulas import Evaluator, map_elements


@cache
def get_mp_context(bits):
    """One context a precision, so that results keep their precision in the caller's arithmetic."""
    mp = mpmath.MPContext()
    mp.prec = bits
    return mp


def to_fraction(number):
    """The exact value of an mpmath number."""
    return Fraction(*mpmath.libmp.to_rational(number._mpf_))


class Model:
    """Points and vectors may be given in any form that `arguments` allows, or as mpmath numbers."""

    def __init__(self, arguments, bits=256):
        self.arguments, self.mp, self.constants = arguments, get_mp_context(bits), {}
        for name, data in arguments.get("constants", {}).items():
            self.constants[name] = Evaluator(self.mp, self.constants).to_duals(data)
        self.x0, self.y_delta = self.to_vector(arguments["x0"]), self.to_vector(arguments["y_delta"])
        self.x_factor, self.y_factor = (
            self.factorize_gram("x", len(self.x0)),
            self.factorize_gram("y", len(self.y_delta)),
        )

    def to_numbers(self, data):
        return map_elements(lambda a: a.value, Evaluator(self.mp, self.constants).to_duals(data))

    def to_vector(self, data):
        return np.ravel(self.to_numbers(data))

    def factorize_gram(self, space, size):
        if (gram := self.arguments.get(f"{space}_gram")) is not None:
            return factorize_cholesky(self.mp, self.to_numbers(gram))
        weights = self.arguments.get(f"{space}_weights")
        return np.eye(size, dtype=object) * map_elements(
            self.mp.sqrt, self.to_vector(1 if weights is None else weights)
        )

    def evaluate(self, x, guards=None):
        """F(x) and the Jacobian, or OutsideDomain. The domain's tests are appended to `guards`."""
        point = np.array([Dual(value, {i: self.mp.one}) for i, value in enumerate(self.to_vector(x))])
        evaluator = Evaluator(self.mp, self.constants | {"x": point})
        evaluator.guards = [] if guards is None else guards
        evaluator.to_duals(self.arguments.get("domain", []))
        image = np.ravel(evaluator.to_duals(self.arguments["forward"]))
        evaluator.require_defined(image)
        jacobian = [[a.partials.get(i, self.mp.zero) for i in range(len(point))] for a in image]
        return np.array([a.value for a in image]), np.array(jacobian)

    def orthonormalize_y(self, vector):
        return np.array([self.mp.fdot(column[i:], vector[i:]) for i, column in enumerate(self.y_factor.T)])

    def orthonormalize_map(self, jacobian):
        rows = np.transpose([self.orthonormalize_y(column) for column in jacobian.T])
        return np.array([solve_lower(self.mp, self.x_factor, row) for row in rows])

    def compute_x_norm(self, vector):
        return compute_norm(self.mp, self.to_vector(vector) @ self.x_factor)

    def compute_y_norm(self, vector):
        return compute_norm(self.mp, self.orthonormalize_y(self.to_vector(vector)))

    def compute_operator_norm(self, jacobian):
        matrix = self.orthonormalize_map(self.to_numbers(jacobian))
        scale = abs(matrix).max()  # mpmath's SVD has absolute thresholds
        return scale and scale * max(self.mp.svd_r(self.mp.matrix((matrix / scale).tolist()), compute_uv=False))

    def compute_cone_ratio(self, x, z):
        """The least c with |F(x) - F(z) - F'(x)(x - z)| <= c |x - z| |F(x) - F(z)|; it may be infinite."""
        (at_x, jacobian), (at_z, _), shift = self.evaluate(x), self.evaluate(z), self.to_vector(x) - self.to_vector(z)
        remainder = self.compute_y_norm(at_x - at_z - jacobian @ shift)
        product = self.compute_x_norm(shift) * self.compute_y_norm(at_x - at_z)
        return remainder and (remainder / product if product else self.mp.inf)


def evaluate(arguments, x, bits=256):
    return Model(arguments, bits).evaluate(x)

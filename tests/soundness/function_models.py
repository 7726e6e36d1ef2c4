"""Containment of each operation on function models, for members on the edge of their models, at 12 to 32 bits.

The reference is binary64 collocation, whose error is far below these precisions. A radius is drawn only in some
trials, so that each remainder term is at times the largest one.
"""

from functools import cache
from itertools import pairwise

import numpy as np
from flint import arb, fmpq
from numpy.polynomial import chebyshev
from scipy import optimize, special

from benchmarks.spectral import Collocation
from certlm.core.arithmetic.precision import use_precision
from certlm.core.graph.constants import create_scalar
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.spaces.functions.composition import compose_model
from certlm.core.spaces.functions.convolution import convolve_models, reflect_model
from certlm.core.spaces.functions.kernel_approximation import approximate_kernel
from certlm.core.spaces.functions.model import FunctionModel, Measure, create_model
from certlm.core.spaces.functions.operations import S, T
from certlm.core.spaces.functions.polynomial import Partition, Polynomial
from certlm.core.spaces.functions.sobolev import SobolevModel, apply_riesz_map
from certlm.core.spaces.functions.two_point import solve_two_point
from certlm.errors import UndecidedError

REFERENCE_ERROR = 1e-12
# The narrow piece carries the spikes on which a remainder in L2 or L1 is far from bounded.
PARTITIONS = ((0, 1), (0, 3), (0, fmpq(1, 5)), (0, fmpq(1, 2), fmpq(129, 256), 1), (-1, fmpq(-255, 256), fmpq(1, 3), 2))


@cache
def get_collocation(breakpoints):
    return Collocation(list(map(float, breakpoints)), 40)


def sample_polynomial(polynomial, grid):
    values = []
    for piece, points, (a, b) in zip(
        polynomial.pieces, grid.t.reshape(len(polynomial.pieces), -1), pairwise(grid.breakpoints), strict=True
    ):
        coefficients = [float(arb((c * (2 if k else 1), polynomial.exponent))) for k, c in enumerate(piece)]
        values.append(chebyshev.chebval(2 * (points - a) / (b - a) - 1, coefficients))
    return np.concatenate(values)


def assert_member(values, model, grid):
    """The distance from the polynomial, less the sup radius, must split into parts within the other two radii."""
    assert model.is_finite()
    excess = abs(values - sample_polynomial(model.polynomial, grid)) - float(model.sup_radius)
    excess = (excess - REFERENCE_ERROR * max(1, abs(values).max())).clip(0)
    if grid.compute_norm(excess) > (l2_radius := float(model.l2_radius)):
        level = optimize.brentq(lambda level: grid.compute_norm(excess.clip(0, level)) - l2_radius, 0, excess.max())
        assert grid.weights @ (excess - level).clip(0) <= float(model.l1_radius)


def assert_contains(ball, value):
    assert ball.is_finite()
    assert abs(float(ball.mid()) - value) <= float(ball.rad()) + REFERENCE_ERROR * max(1, abs(value))


class Trial:
    def __init__(self, seed, breakpoints=None):
        self.random = np.random.default_rng(seed)
        self.bits, breakpoints = int(self.random.integers(12, 33)), breakpoints or PARTITIONS[seed % len(PARTITIONS)]
        self.partition, self.grid = Partition(map(fmpq, breakpoints)), get_collocation(breakpoints)

    def draw_shape(self):
        """A constant, a ramp, or the indicator of the narrowest piece, with either sign. Its supremum is 1."""
        grid, sign = self.grid, self.random.choice([-1, 1])
        spike = np.repeat(np.diff(grid.breakpoints) == np.diff(grid.breakpoints).min(), grid.node_count)
        ramp = (grid.t - grid.breakpoints[0]) / (grid.breakpoints[-1] - grid.breakpoints[0])
        return sign * [np.ones(len(grid.t)), np.ones(len(grid.t)), ramp, 1.0 * spike][self.random.integers(4)]

    def draw_model(self, radius_count, offset=0.0, scale=1.0, max_radius=1.0):
        """A model with up to `radius_count` radii, and a member on its edge."""
        random, grid, exponent = self.random, self.grid, -int(self.random.choice([6, 40]))
        degree, scale = random.choice([0, 0, 1, 3, 7]), scale * random.choice([0, 1, 1, 1])
        pieces = scale * random.uniform(-1, 1, (len(self.partition.widths), degree + 1)) / 3.0 ** np.arange(degree + 1)
        pieces[:, 0] += offset
        integers = np.ldexp(pieces, -exponent).astype(np.int64).tolist()
        polynomial = Polynomial(self.partition, tuple(map(tuple, integers)), exponent)
        values, radii = sample_polynomial(polynomial, grid), []
        for compute_norm in (lambda _: 1, grid.compute_norm, lambda u: grid.weights @ abs(u))[:radius_count]:
            radius = max_radius * random.choice([0, 0, 2.0**-10, 1])
            values = values + radius * (shape := self.draw_shape()) / compute_norm(shape)
            radii.append(arb(float(radius)))
        return FunctionModel(polynomial, *radii), values

    def draw_source(self):
        """A model or a measure, with the point masses at the breakpoints."""
        model, values = self.draw_model(3)
        masses = self.random.integers(-2, 3, len(self.partition.breakpoints)) * self.random.integers(2)
        return (Measure(model, list(map(arb, masses.tolist()))) if masses.any() else model), values, masses

    def assert_member(self, values, model):
        assert_member(values, model, self.grid)

    def apply_kernel(self, kernel, values, masses):
        grid, result = self.grid, self.grid.build_kernel_matrix(kernel) @ values
        for point, mass in zip(grid.breakpoints, masses, strict=True):
            result = result + mass * np.where(grid.t > point, kernel(grid.t, point, 1), kernel(grid.t, point, -1))
        return result


def check_sum(trial):
    (f, u), (g, v) = trial.draw_model(3), trial.draw_model(3, scale=trial.random.choice([1, 1000]))
    trial.assert_member(u - v, f - g)
    trial.assert_member(u + 1 / 3, f + fmpq(1, 3))


def check_product(trial):
    counts = [(1, 3), (3, 1), (2, 2), (1, 1)][trial.random.integers(4)]
    (f, u), (g, v) = map(trial.draw_model, counts)
    trial.assert_member(u * v, f * g)


def check_ball_coefficients(trial):
    midpoints, radius = trial.random.uniform(-1, 1, (len(trial.partition.widths), 3)), trial.random.choice([0, 0.125])
    model = create_model(trial.partition, [[arb(c, float(radius)) for c in row] for row in midpoints.tolist()])
    pieces = tuple(map(tuple, np.ldexp(midpoints + radius, 55).astype(np.int64).tolist()))
    trial.assert_member(sample_polynomial(Polynomial(trial.partition, pieces, -55), trial.grid), model)


def check_integrals(trial):
    source, values, masses = trial.draw_source()
    trial.assert_member(trial.apply_kernel(lambda t, s, sign: sign > 0, values, masses), source.integrate_left())
    trial.assert_member(trial.apply_kernel(lambda t, s, sign: sign < 0, values, masses), source.integrate_right())
    assert_contains(source.enclose_integral(), trial.grid.weights @ values + masses.sum())
    assert float(source.bound_l1_norm()) >= trial.grid.weights @ abs(values) + abs(masses).sum() - REFERENCE_ERROR


def check_inner_product(trial):
    (f, u), (g, v) = trial.draw_model(2), trial.draw_model(2)
    assert_contains(f.enclose_inner_product(g), trial.grid.weights @ (u * v))
    assert_contains(f.enclose_norm(), trial.grid.compute_norm(u))


def check_values(trial):
    (f, u), grid = trial.draw_model(1), trial.grid
    point = trial.partition.breakpoints[0] + trial.partition.length * fmpq(int(trial.random.integers(0, 8)), 7)
    assert_contains(f.enclose_value(point), (grid.build_interpolation([float(point)]) @ u)[0])
    assert f.bound_supremum() >= f.mid().enclose_norm().lower() / trial.partition.root_length
    assert abs(u).max() <= min(float(f.bound_supremum()), float(f.bound_supremum_tightly())) + REFERENCE_ERROR
    points = [np.linspace(a + 1e-14, b, 3001) for a, b in pairwise(grid.breakpoints)]
    dense = grid.build_interpolation(points) @ u
    for extremum, value in zip(f.enclose_extrema(), (dense.min(), dense.max()), strict=True):
        assert_contains(extremum + arb(0, 1e-6), value)  # the dense samples miss an extremum by less than that


def check_cell_means(trial):
    (f, u), grid = trial.draw_model(3), trial.grid
    edges = np.linspace(grid.breakpoints[0], grid.breakpoints[-1], 5)
    means = np.diff(grid.build_interpolation(edges) @ grid.volterra @ u) / np.diff(edges)
    for ball, mean in zip(f.enclose_cell_means(4), means, strict=True):
        assert_contains(ball, mean)


COMPOSITIONS = {
    **{name: getattr(np, name) for name in "exp sin cos sinh cosh tanh atan asinh log sqrt reciprocal".split()},
    **{name: getattr(special, name) for name in ("erf", "erfc", "gamma")},
}


def check_composition(trial):
    name = str(trial.random.choice(list(COMPOSITIONS)))
    f, u = trial.draw_model(1, offset=2.5 * (name in ("log", "sqrt", "reciprocal", "gamma")), max_radius=0.25)
    result = compose_model(name, f)
    trial.assert_member(COMPOSITIONS[name](u), result)
    if f.is_exact() and name != "gamma":
        assert result.sup_radius <= arb((1, 10 - trial.bits)) * result.bound_supremum().max(1)


DIFFERENCE, ZERO_NODE = Add(T, Negate(S)), create_scalar(0)
DECAY, GROWTH = (ElementwiseFunction("exp", argument) for argument in (Negate(DIFFERENCE), DIFFERENCE))
CAUCHY = ElementwiseFunction("reciprocal", Add(create_scalar(3), Add(T, S)))
KERNELS = (
    (CAUCHY, CAUCHY, lambda t, s, sign: 1 / (3 + t + s)),
    (DECAY, GROWTH, lambda t, s, sign: np.exp(-sign * (t - s))),
    (
        ElementwiseFunction("cos", Multiply(T, DIFFERENCE)),
        ZERO_NODE,
        lambda t, s, sign: np.cos(t * (t - s)) * (sign > 0),
    ),
)


def check_kernel(trial):
    lower, upper, formula = KERNELS[trial.random.integers(len(KERNELS))]
    kernel, (source, values, masses) = (
        approximate_kernel(lower, upper, trial.partition, trial.bits),
        trial.draw_source(),
    )
    with use_precision(int(trial.random.choice([trial.bits, 53]))):  # at 53 bits, the kernel's error is the largest
        trial.assert_member(trial.apply_kernel(formula, values, masses), kernel.apply_operator(source))
        transposed = trial.apply_kernel(lambda t, s, sign: formula(s, t, -sign), values, masses)
        trial.assert_member(transposed, kernel.transposed.apply_operator(source))


def check_convolution(trial):
    trial = Trial(int(trial.random.integers(1 << 30)), PARTITIONS[trial.random.integers(3)])
    (f, u), (g, v) = trial.draw_model(2), trial.draw_model(3)
    trial.assert_member(trial.grid.convolve(u, v), convolve_models(f, g))
    trial.assert_member(v[::-1], reflect_model(g))


def check_two_point(trial):
    grid, length = trial.grid, float(trial.partition.length)
    b_model, b = trial.draw_model(1, offset=1.0, scale=0.3, max_radius=0.25)
    q_model, q = trial.draw_model(2, scale=3 / length**2, max_radius=length**-2)
    (source, values), (row, column) = trial.draw_model(3), trial.random.integers(2, size=2).tolist()
    V, size, ones = grid.volterra, len(grid.t), np.ones((len(grid.t), 1))
    f, g = values * (column == 0), values * (column == 1)
    matrix = np.block([[np.eye(size), -V * b, 0 * ones], [-V * q, np.eye(size), -ones], [0 * b, grid.weights * b, 0]])
    solution = np.linalg.solve(matrix, np.concatenate([V @ g, -V @ f, [-grid.weights @ g]]))
    trial.assert_member(solution[:-1].reshape(2, -1)[row], solve_two_point(b_model, q_model, source, row, column))


def check_riesz_map(trial):
    (source, values, masses), grid = trial.draw_source(), trial.grid
    a, b = grid.breakpoints[[0, -1]]

    def apply_green(left, right):
        def kernel(t, s, sign):
            return right(b - t) * np.cosh(s - a) if sign > 0 else left(t - a) * np.cosh(b - s)

        return trial.apply_kernel(kernel, values, masses) / np.sinh(b - a)

    z, slope = apply_green(np.cosh, np.cosh), apply_green(np.sinh, lambda u: -np.sinh(u))
    model = apply_riesz_map(source)
    trial.assert_member(z, model.enclose_values())
    assert_contains(model.enclose_norm(), np.hypot(grid.compute_norm(z), grid.compute_norm(slope)))


def check_sobolev_model(trial):
    """cosh(t - a) attains the norm of the embedding."""
    grid, elements = trial.grid, []
    edge = np.array([np.cosh(grid.t - grid.breakpoints[0]), np.sinh(grid.t - grid.breakpoints[0])])
    for _ in range(2):
        (slope, derivative), radius = trial.draw_model(1), float(trial.random.choice([0, 0.5]))
        initial = float(trial.random.choice([0, 1]))
        pair = np.array([initial + grid.volterra @ derivative, derivative])
        pair += edge * radius / np.hypot(*map(grid.compute_norm, edge))
        elements.append((SobolevModel(arb(initial), slope, arb(radius)), pair))
    (f, u), (g, v) = elements
    trial.assert_member(3 * u[0] + v[0], (f * 3 + g).enclose_values())
    assert_contains(f.enclose_inner_product(g), (u * v).sum(axis=0) @ grid.weights)
    assert_contains((f - g).enclose_norm(), np.hypot(*map(grid.compute_norm, u - v)))


CHECKS = {name.removeprefix("check_"): check for name, check in list(globals().items()) if name.startswith("check_")}


def run_trials(name, seeds):
    """The number of trials that give an enclosure. A wrong enclosure raises AssertionError."""
    decided_count = 0
    for seed in seeds:
        trial = Trial(seed)
        try:
            with use_precision(trial.bits):
                CHECKS[name](trial)
            decided_count += 1
        except UndecidedError:
            pass
        except AssertionError as error:
            error.add_note(f"{name}, seed {seed}, {trial.bits} bits")
            raise
    return decided_count

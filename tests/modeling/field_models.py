"""Forward maps from several fields, each in the style of its practitioners. Each maps to (x0, x_true)."""

import cmath
import copy
import dataclasses
import math
from collections import namedtuple
from functools import reduce

import numpy as np
import scipy.linalg
from numpy.polynomial import Chebyshev
from scipy import integrate, interpolate, ndimage, signal, special, stats
from scipy.spatial import distance

MODELS = {}
TIMES = np.linspace(0.1, 3, 12)
STATIONS = np.array([[0.0, 0, 0], [4, 0, 0], [0, 5, 0], [3, 3, 0], [-2, 1, 0.5]])


def add_model(x0, x_true):
    return lambda forward: MODELS.setdefault(forward.__name__, (forward, x0, x_true))[0]


@add_model([1, 1, 2, 0.1], [1.3, 0.8, 2.2, 0.2])
def locate_earthquake(x):
    *hypocenter, origin_time = x
    return origin_time + distance.cdist([hypocenter], STATIONS)[0] / 3


@add_model([4.0, 4.0, 4.0], [4.3, 3.6, 4.2])
def sound_magnetotelluric_layers(log_resistivity):
    responses = []
    for omega in np.logspace(0, 3, 6):
        resistivity = np.exp(log_resistivity)
        impedance = cmath.sqrt(1j * omega * 4e-7 * math.pi * resistivity[-1])
        for rho in resistivity[-2::-1]:
            k = np.sqrt(1j * omega * 4e-7 * np.pi / rho)
            impedance = k * rho * (impedance + k * rho * np.tanh(k * 500)) / (k * rho + impedance * np.tanh(k * 500))
        responses += [math.log10(abs(impedance) ** 2 / omega), cmath.phase(impedance)]
    return responses


@add_model([100, 1.5], [104, 1.55])
def reflect_from_thin_film(x):
    reflectance = np.empty(8)
    for i, wavelength in enumerate(np.linspace(400, 750, 8)):
        matrices = []
        for thickness, n in [(x[0], x[1]), (60, 2.1 + 0.01j)]:
            phase = 2 * np.pi * n * thickness / wavelength
            matrices.append(
                np.array([[np.cos(phase), 1j * np.sin(phase) / n], [1j * n * np.sin(phase), np.cos(phase)]])
            )
        b, c = reduce(np.dot, matrices).dot([1, 1.52])
        reflectance[i] = np.abs((b - c) / (b + c)) ** 2
    return reflectance


@add_model(np.ones(4), [1.2, 0.9, 1.1, 1.0])
def conduct_heat_by_thomas_algorithm(conductivity):
    k = np.repeat(conductivity, 2)
    lower, diagonal, right = -k[1:-1], k[:-1] + k[1:], np.ones(7)
    for i in range(1, 7):
        factor = lower[i - 1] / diagonal[i - 1]
        diagonal[i] -= factor * lower[i - 1]
        right[i] -= factor * right[i - 1]
    u = np.empty_like(right)
    u[-1] = right[-1] / diagonal[-1]
    for i in reversed(range(6)):
        u[i] = (right[i] - lower[i] * u[i + 1]) / diagonal[i]
    return u


@add_model([1.0, 1.0], [1.2, 0.9])
def deflect_long_rod(stiffness):
    n = 700
    matrix = np.zeros((n, n))
    for i in range(n - 1):
        matrix[i : i + 2, i : i + 2] += stiffness[2 * i // n] * np.array([[1, -1], [-1, 1]])
    matrix[0, :] = 0
    matrix[0, 0] = 1
    return np.linalg.solve(matrix * n, np.r_[0, np.ones(n - 1)] / n)[::100]


@add_model([1.0, 1.0], [1.05, 0.95])
def propagate_acoustic_wave(speed):
    courant = (0.4 * np.where(np.arange(12) < 6, *speed)) ** 2
    previous, current, following = (np.zeros(12) for _ in range(3))
    current[4], record = 1, []
    for _ in range(10):
        following[1:-1] = 2 * current[1:-1] - previous[1:-1] + courant[1:-1] * np.diff(current, 2)
        previous, current, following = current, following, previous
        record.append(current[[2, 8]])
    return np.array(record)


@dataclasses.dataclass
class Compartments:
    absorption: float
    clearance: float

    def compute_concentration(self, t):
        if t < 0:
            return 0.0
        return (math.exp(-self.clearance * t) - math.exp(-self.absorption * t)) / (self.absorption - self.clearance)


@add_model([2.0, 0.4], [2.3, 0.5])
def dose_repeatedly(x):
    model = copy.deepcopy(Compartments(*x))
    return np.array([sum(model.compute_concentration(t - start) for start in (0, 1, 2)) for t in TIMES])


@add_model([0.25], [0.3])
def price_call_options(x):
    (volatility,), strikes = x, np.array([90, 100, 110])
    d1 = (np.log(100 / strikes) + volatility**2 / 2) / volatility
    return 100 * stats.norm.cdf(d1) - strikes * stats.norm.cdf(d1 - volatility)


@add_model([1.0, 0.5], [1.2, 0.6])
def mix_densities(x):
    return stats.norm.pdf(TIMES, loc=x[0], scale=x[1]) + stats.norm(2, x[1]).pdf(TIMES)


@add_model([1.0, 0.3], [1.2, 0.35])
def solve_kepler_equation(x):
    mean_anomaly = anomaly = x[0] * TIMES
    for _ in range(3):
        anomaly = anomaly - (anomaly - x[1] * np.sin(anomaly) - mean_anomaly) / (1 - x[1] * np.cos(anomaly))
    return np.cos(anomaly) - x[1]


Pose = namedtuple("Pose", "angle shift")


@add_model([0.1, 0.2, 0.3, 8], [0.15, 0.1, 0.2, 8.5])
def project_through_camera(x):
    pose, transform = Pose(x[0], x[1:]), np.identity(4)
    c, s = math.cos(pose.angle), math.sin(pose.angle)
    transform[:2, :2] = [[c, -s], [s, c]]
    transform[:3, 3] = pose.shift
    points = np.hstack((STATIONS, np.ones((5, 1)))) @ transform.T
    points /= points[:, 2:3]
    return points[:, :2]


@add_model([0.5, 0.3], [0.6, 0.2])
def run_kalman_filter(x):
    state, covariance, transition = np.zeros((2, 1)), np.eye(2), np.array([[1, 0.1], [-x[1], 0.9]])
    observation, estimates = np.array([[1.0, 0]]), []
    for z in np.sin(TIMES[:5]):
        state, covariance = transition @ state, transition @ covariance @ transition.T + x[0] * np.eye(2)
        gain = covariance @ observation.T @ np.linalg.inv(observation @ covariance @ observation.T + 1)
        state += gain @ (z - observation @ state)
        covariance -= gain @ observation @ covariance
        estimates.append(state.flatten())
    return np.vstack(estimates)


@add_model([1.0, 0.5], [1.2, 0.4])
def solve_volterra_equation(x):
    u, kernel = np.zeros(12), x[0] * np.exp(-x[1] * TIMES)
    for i in range(12):
        u[i] = 1 - 0.2 * np.dot(kernel[:i][::-1], u[:i])
    return u


@add_model([0.8, 0.3], [1.0, 0.35])
def convolve_fluorescence_decay(x):
    response = np.exp(-0.5 * ((TIMES - 0.8) / x[1]) ** 2)
    response /= response.sum()
    return signal.fftconvolve(np.exp(-TIMES / x[0]), response)[: TIMES.size]


@add_model(np.zeros((4, 4)), np.eye(4) / 3)
def blur_microscope_image(image):
    return np.log1p(ndimage.gaussian_filter(np.exp(image), sigma=0.6))


@add_model([0.3, 0.7], [0.35, 0.75])
def compute_luminosity_distance(x):
    parameters = dict(zip(("matter", "hubble"), x, strict=True))
    integrand = 1 / np.sqrt(parameters["matter"] * (1 + TIMES) ** 3 + 1 - parameters["matter"])
    return 5 * np.log10((1 + TIMES[1:]) * integrate.cumulative_trapezoid(integrand, TIMES) / parameters["hubble"])


@add_model(np.zeros(4), [0.1, 0.3, 0.2, -0.1])
def discount_with_spline(rates):
    curve = interpolate.CubicSpline([0, 1, 2, 3], rates, bc_type="natural")
    return np.exp(-curve(TIMES) * TIMES) + Chebyshev(rates, domain=[0, 3])(TIMES)


@add_model([0.2, -0.1], [0.4, 0.1])
def iterate_markov_chain(x):
    logits = np.zeros((3, 3))
    logits[np.triu_indices(3, 1)] = x[0]
    np.fill_diagonal(logits, x[1])
    return np.linalg.matrix_power(special.softmax(logits, axis=1), 2)


@add_model([1.0, 1.1], [1.1, 1.15])
def sum_pair_forces(x):
    positions = np.array([[0, 0], [x[0], 0.2], [0.3, x[1]]])
    forces, (i, j) = np.zeros_like(positions), np.triu_indices(3, 1)
    separations = positions[i] - positions[j]
    pair_forces = separations / np.linalg.norm(separations, axis=-1, keepdims=True) ** 3
    np.add.at(forces, i, pair_forces)
    np.subtract.at(forces, j, pair_forces)
    return forces


@add_model([1.0, 0.2], [1.2, 0.3])
def drive_qubit(x):
    hamiltonian = x[0] * np.array([[0, 1], [1, 0]]) + x[1] * np.diag([1, -1])
    step, density, populations = scipy.linalg.expm(-0.3j * hamiltonian), np.diag([1 + 0j, 0]), []
    for _ in range(4):
        density = step @ density @ step.conj().T
        populations.append(np.trace(density @ np.diag([0, 1])).real)
    return populations


@add_model([0.3, 1.5], [0.35, 1.7])
def compute_soil_retention(x):
    head = np.array([0.5, 0, -0.5, -1, -3, -10])
    saturation = np.ones_like(head)
    is_dry = head < 0
    saturation[is_dry] = (1 + np.abs(x[0] * head[is_dry]) ** x[1]) ** (1 / x[1] - 1)
    return saturation


@add_model([0.5, 0.2], [0.6, 0.3])
def compute_frequency_response(x):
    s = 1j * TIMES
    return np.polyval([1, x[0]], s) / np.polyval(np.polymul([1, x[1], 1], [1, 2]), s)

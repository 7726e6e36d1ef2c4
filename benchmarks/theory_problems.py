"""Classical inverse problems on which `verify` must decide the theorem. MODELS maps names to argument builders."""

import numpy as np

from benchmarks.synthetic import advance_rk4, build_arguments, build_gradient, build_h1_gram, build_projector


def build_groundwater(cell_count, amplitude, relative_noise, norm="H1", stride=1):
    gradient, h = build_gradient(cell_count).toarray(), 1 / cell_count
    x_true = 1 + amplitude * np.sin(np.pi * (np.arange(cell_count) + 0.5) * h) ** 2
    space = {"x_gram": build_h1_gram(cell_count, h)} if norm == "H1" else {"x_weights": h}

    def forward(a):
        return np.linalg.solve(gradient.T @ np.diag(a) @ gradient, np.ones(cell_count - 1))[::stride]

    return build_arguments(forward, np.ones(cell_count), x_true, relative_noise, y_weights=h, sigma=0.5, tau=8, **space)


def build_hammerstein(node_count, amplitude, relative_noise, rule="rectangle"):
    t, h = np.linspace(0, 1, node_count), 1 / (node_count - 1)
    forward = {
        "rectangle": lambda x: h * np.cumsum(x**3),
        "trapezoid": lambda x: h * np.cumsum(x[1:] ** 3 + x[:-1] ** 3) / 2,
    }[rule]
    options = {"x_gram": build_h1_gram(node_count, h), "y_weights": h, "sigma": 0.5, "tau": 8}
    return build_arguments(forward, np.ones(node_count), 1 + amplitude * np.sin(np.pi * t), relative_noise, **options)


def build_gravimetry(node_count=40, depth=0.2):
    t, h = np.linspace(0, 1, node_count), 1 / node_count
    squares = (t[:, None] - t) ** 2

    def forward(x):
        return h * np.sum(np.log((squares + depth**2) / (squares + (depth - x) ** 2)), axis=1)

    return build_arguments(forward, 0 * t, 0.1 * np.exp(-40 * (t - 0.5) ** 2), x_weights=h, y_weights=h)


def build_autoconvolution(node_count=40):
    t, h = np.linspace(0, 1, node_count), 1 / node_count
    x_true = 1 + 0.3 * np.sin(np.pi * t)
    return build_arguments(lambda x: h * np.convolve(x, x)[:node_count], 1 + 0 * t, x_true, x_weights=h, y_weights=h)


def build_sir(step_count=40):
    def compute_rates(u, p):
        return np.array([-p[0] * u[0] * u[1], (p[0] * u[0] - p[1]) * u[1]])

    def forward(p):
        states = [np.array([0.99, 0.01])]
        for _ in range(step_count):
            states.append(advance_rk4(compute_rates, states[-1], p, 60 / step_count))
        return np.array(states[1:])[::2, 1]

    return build_arguments(forward, [0.4, 0.15], [0.5, 0.1], 1e-2)


def build_tomography(side=12):
    projector, phantom = build_projector(side, 10)
    return build_arguments(lambda x: np.exp(-projector @ x), np.zeros(side**2), phantom.ravel(), 1e-2)


def build_decay():
    t = np.array([0, 0.5, 1, 1.5, 2, 3])
    return build_arguments(lambda x: x[0] * np.exp(-x[1] * t), [1, 1], [2, 0.7], 3e-4)


MODELS = {
    "groundwater_h1_near_50": lambda: build_groundwater(50, 0.03, 1e-5),
    "groundwater_h1_near_200": lambda: build_groundwater(200, 0.03, 1e-5),
    "groundwater_h1": lambda: build_groundwater(50, 0.5, 1e-3),
    "groundwater_l2": lambda: build_groundwater(50, 0.5, 1e-3, norm="L2"),
    "groundwater_partial": lambda: build_groundwater(50, 0.5, 1e-3, stride=5),
    "hammerstein_near_50": lambda: build_hammerstein(50, 0.01, 1e-5),
    "hammerstein_near_200": lambda: build_hammerstein(200, 0.01, 1e-5),
    "hammerstein": lambda: build_hammerstein(50, 0.3, 1e-3),
    "hammerstein_trapezoid": lambda: build_hammerstein(50, 0.3, 1e-3, "trapezoid"),
    "gravimetry": build_gravimetry,
    "autoconvolution": build_autoconvolution,
    "sir": build_sir,
    "tomography": build_tomography,
    "decay": build_decay,
}

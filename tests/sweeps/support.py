"""Shared helpers for the sweep tests."""

import time
from importlib.resources import files

import certlm

TIMEOUT_SECONDS = 90  # only a failing test waits this long
SCALAR = {
    "x0": [0],
    "x_true": ["3/8"],
    "noise": ["0.9e-6"],
    "radius": "0.38",
    "delta": "1e-6",
    "sigma": "0.5",
    "tau": 5,
}


def build_scalar_problem(forward="exp(x)", **changes):
    return certlm.Problem(forward, **SCALAR | changes)


def get_catalog_path(name):
    return str(files("certlm.catalog") / "problems" / f"{name}.toml")


def load_catalog_problem(name):
    return certlm.load(get_catalog_path(name))


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition is still false after {TIMEOUT_SECONDS} seconds"
        time.sleep(0.005)
    return value

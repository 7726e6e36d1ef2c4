"""Certificates as plain JSON, to be read and modified without certlm's own reader."""

import base64
import json
from fractions import Fraction
from pathlib import Path

import numpy as np

STORED_CERTIFICATE = Path(__file__).with_name("version-1.cert")

HALVING = {"forward": "x", "x0": 1, "x_true": 0, "y_delta": 0, "delta": "1/100", "sigma": "1/2", "tau": 5}
CURVED = {
    "forward": "[exp(x[0]), x[0] + x[1], sin(x[1])]",
    "x0": [0, 0],
    "y_delta": ["1.1", "0.15", "0.05"],
    "delta": "0.01",
    "sigma": "1/2",
    "tau": 3,
    "x_weights": [1, 4],
    "y_gram": [[2, 1, 0], [1, 2, 0], [0, 0, 1]],
    "domain": "x[0] > -1",
    "max_steps": 50,
}
EVERY_OPERATION = {
    "forward": "solve(laplacian(3) + diag(x), [1, 2]) - cumsum(A @ x) + convolve(x, x)[1:] / pi + [sum(x), x[0]]",
    "constants": {"A": np.array([[3.0, 0.5], [0.25, 4.0]])},
    "x0": [0, 0],
    "x_true": ["0.01", "0.02"],
    "noise": [0, "0.001"],
    "delta": "0.005",
    "sigma": "1/2",
    "tau": 5,
    "x_gram": [[2, 1], [1, 2]],
    "domain": "x > -1",
}
SEQUENCE = {
    "space": "l2",
    "forward": "2**-k * (exp(x) - 1)",
    "x0": "0",
    "x_true": "0.29 * 4**-k",
    "noise": ["0.001"],
    "delta": "0.002",
    "sigma": "1/2",
    "tau": 5,
}


def parse_number(text):
    if "p" not in text:
        return Fraction(text)
    mantissa, shift = text.split("p")
    return int(mantissa, 16) * Fraction(2) ** int(shift)


def format_dyadic(number):
    """Round `number` to 400 fractional bits and format it as a dyadic string."""
    return f"{int(Fraction(number) * 2**400):#x}p-400"


def encode_base64_array(values, dtype="<i4"):
    return base64.b64encode(np.array(values, dtype).tobytes()).decode()


def add_node(document, op, **fields):
    document["problem"]["nodes"].append({"op": op, **fields})
    return len(document["problem"]["nodes"]) - 1


def add_constant(document, *values):
    return add_node(document, "rationals", values=list(map(str, values)))


def generate_json_locations(tree):
    """Yield every (container, key) pair in the JSON value `tree`."""
    for key in tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        yield tree, key
        yield from generate_json_locations(tree[key])


def copy_json(document):
    return json.loads(json.dumps(document))

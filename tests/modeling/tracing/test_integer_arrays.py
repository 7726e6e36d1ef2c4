"""An assignment to a traced array of integer dtype matches NumPy or is rejected."""

import operator

import numpy as np
import pytest

import certlm
from tests.modeling.evaluation import assert_matches_numpy

X0 = np.array([1.0, 2.0, 3.0])
CONSTRUCTORS = [
    lambda x: (x > 1.5).astype(int),
    lambda x: (x > 1.5) * 1,
    lambda x: 2 - (x > 1.5).astype(int)[::-1].copy(),
    lambda x: np.where(x > 1.5, 2, 0),
    lambda x: np.cumsum(x > 1.5),
    lambda x: np.zeros_like((x > 1.5) * 1),
    lambda x: np.array([(x[0] > 1.5) * 1 + 1, 0, 1]),
    lambda x: np.concatenate([(x[1:] > 1.5) * 1, [1]]),
]


def assign_elements(array, key, value):
    array[key] = value


def create_forward(construct, write):
    def forward(x):
        counts = construct(x)
        write(counts, x)
        return counts * x

    return forward


@pytest.mark.parametrize("construct", CONSTRUCTORS)
@pytest.mark.parametrize(
    "write",
    [  # None of these changes a value near X0, so the trace check cannot detect them.
        lambda counts, x: assign_elements(counts, x > 10, 0.5),
        lambda counts, x: assign_elements(counts[1:], 0, np.maximum(x[0] - 10, 0)),
        lambda counts, x: operator.iadd(counts, np.maximum(x - 10, 0)),
        lambda counts, x: np.add.at(counts, [0], np.maximum(x[0] - 10, 0)),
    ],
)
def test_float_assignment_is_rejected(construct, write):
    with pytest.raises(certlm.InputError, match=r"would round the assigned value.*astype\(float\)"):
        certlm.Problem(create_forward(construct, write), x0=X0, y_delta=X0, delta=1)


@pytest.mark.parametrize("construct", CONSTRUCTORS)
def test_integer_assignment_matches_numpy(construct):
    def write(counts, x):
        counts[0] = 2.0
        counts += x > 2.5
        counts[1] += 1
        counts[x > 2.5] = 7
        np.add.at(counts, [0, 0], 1)

    assert_matches_numpy(create_forward(construct, write), X0)


@pytest.mark.parametrize("convert", [lambda a: a.astype(float), lambda a: np.asarray(a, float), lambda a: a / 1])
def test_float_conversion_accepts_floats(convert):
    def write(values, x):
        values[0] = x[1] / 3

    assert_matches_numpy(create_forward(lambda x: convert((x > 1.5) * 1), write), X0)

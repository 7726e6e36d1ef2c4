"""The validation of a problem on functions."""

import pytest

import certlm
from certlm import limits

ARGUMENTS = {"forward": "x", "space": "functions", "x0": 0, "y_delta": 0, "delta": 1}


def test_interval_length_is_limited_only_in_h1():
    arguments = ARGUMENTS | {"interval": [0, limits.SOBOLEV_LENGTH + 1]}
    assert certlm.Problem(**arguments).instance.x_space.name == "L2"
    with pytest.raises(certlm.InputError, match="in H1 the interval is longer"):
        certlm.Problem(**arguments, x_norm="H1")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"forward": "[x, t * x]"}, "not a list of functions"),
        ({"forward": "log(t - 2) * x"}, "forward must be defined"),
        ({"x0": "log(t - 2)"}, "x0 must be defined"),
    ],
)
def test_invalid_field_is_rejected(changes, message):
    with pytest.raises(certlm.InputError, match=message):
        certlm.Problem(**ARGUMENTS | changes)

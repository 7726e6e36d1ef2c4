import mpmath
import numpy as np
import pytest
from flint import arb

from certlm.core.graph.complex_functions import ComplexFunction
from certlm.core.graph.node import STATE, Arithmetic, Variable
from certlm.errors import UndecidedError


def evaluate_loggamma(real, imaginary):
    node = ComplexFunction("loggamma", Variable("x", 2, STATE), 0)
    return node.evaluate(Arithmetic.BALL, np.array([arb(real), arb(imaginary)]))


@pytest.mark.parametrize(("real", "imaginary"), [(2.5, 0), (-2.5, 1)])
def test_loggamma_is_enclosed_off_its_cut(real, imaginary):
    expected = complex(mpmath.loggamma(complex(real, imaginary)))
    assert complex(*map(float, evaluate_loggamma(real, imaginary))) == pytest.approx(expected)


def test_loggamma_on_its_cut_is_undecided():
    with pytest.raises(UndecidedError, match="off its cut"):
        evaluate_loggamma(-2.5, 0)

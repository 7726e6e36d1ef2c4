import pytest

from certlm.core.arithmetic.precision import use_precision
from certlm.core.hypotheses.rules.registry import PRECISION


@pytest.fixture
def rule_precision():
    with use_precision(PRECISION):
        yield

import pytest

from certlm.core.arithmetic.precision import use_precision


@pytest.fixture
def low_precision():
    with use_precision(16):
        yield

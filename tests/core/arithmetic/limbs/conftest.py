import ctypes
import platform

import numpy as np
import pytest

from certlm.core.arithmetic.precision import use_precision
from tests.core.arithmetic.limbs.sampling import (
    REFERENCE_BITS,
)

ROUNDING_MODES = {"nearest": 0, "down": 0x400, "up": 0x800, "zero": 0xC00}  # of fenv.h on x86-64


@pytest.fixture(params=ROUNDING_MODES)
def rng(request):
    """A seeded generator, for a test that runs in one rounding mode."""
    if request.param != "nearest" and (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("the rounding mode is set only on x86-64 Linux")
    set_rounding_mode = ctypes.CDLL("libm.so.6").fesetround if request.param != "nearest" else lambda _: 0
    assert set_rounding_mode(ROUNDING_MODES[request.param]) == 0
    try:
        with use_precision(REFERENCE_BITS):
            yield np.random.default_rng(ROUNDING_MODES[request.param])
    finally:
        set_rounding_mode(0)

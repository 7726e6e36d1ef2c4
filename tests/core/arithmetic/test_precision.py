from types import SimpleNamespace

import pytest

from certlm.core.arithmetic import precision
from certlm.errors import InputError


def test_underflow_of_half_the_smallest_normal_number_is_rejected(monkeypatch):
    """Half of the smallest subnormal number is 0, as half of the smallest normal one is under flush-to-zero."""
    monkeypatch.setattr(precision, "sys", SimpleNamespace(float_info=SimpleNamespace(min=5e-324, max=1.0)))
    with pytest.raises(InputError, match="flush-to-zero"), precision.use_precision(64):
        pass

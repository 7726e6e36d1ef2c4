"""Each library function has one implementation, which the import of the table registers."""

import pkgutil
import subprocess
import sys

import numpy as np
import pytest

from certlm.modeling import operations
from certlm.modeling.tracing.registry import find_implementation, register_function


@pytest.mark.parametrize("target", [np.sort, "scipy.signal.oaconvolve"])
def test_rejects_second_registration(target):
    assert find_implementation(np.sort) is not None
    with pytest.raises(AssertionError, match="registered twice"):
        register_function(target)(print)


def test_table_imports_every_operations_module():
    script = "import sys, certlm.modeling.operations.table; print(*sys.modules)"
    imported_names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    module_names = {module.name for module in pkgutil.walk_packages(operations.__path__, f"{operations.__name__}.")}
    assert module_names
    assert module_names <= set(imported_names)

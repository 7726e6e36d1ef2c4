import numpy as np
from flint import fmpq

from certlm.core.graph.constants import Constant


def test_large_rational_constants_are_one_node_only_if_all_entries_are_equal():
    values = np.array([fmpq(index + 1, 7) for index in range(20_000)])
    changed_values = values.copy()
    changed_values[1] = fmpq(1, 3)  # not in the hashed sample
    node = Constant(values)
    assert Constant(values.copy()) is node
    assert Constant(changed_values) is not node

import pytest

from certlm.core.problem.source import find_grid_shape


@pytest.mark.parametrize(("shape", "expected"), [((2, 1, 3), (2, 3)), ((6,), (2, 3)), ((3, 2), None), ((5,), None)])
def test_two_coordinates_define_a_grid_of_matching_shape(shape, expected):
    assert find_grid_shape(coordinates={"s": [0, 1], "t": [0, 1, 2]}, shape=shape) == expected

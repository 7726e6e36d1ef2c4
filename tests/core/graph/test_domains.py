"""Each domain on both sides of its boundary, on rationals and on balls."""

import numpy as np
import pytest
from flint import arb, fmpq

from certlm.core.graph import domains
from certlm.core.graph.domains import BoundaryError
from certlm.errors import OutsideDomainError, UndecidedError

HALF = fmpq(1, 2)
# By domain: the points inside, the points outside, and the points that are neither.
POINTS = {
    "POSITIVE": ([1], [0, -1], []),
    "NOT_NEGATIVE": ([1, 0], [-1], []),
    "NONZERO": ([1, -1], [0], []),
    "POSITIVE_WITH_BOUNDARY": ([1], [-1], [0]),
    "GAMMA_DOMAIN": ([1, HALF, -HALF], [0, -1], []),
    "UNIT_INTERVAL": ([0, HALF, -HALF], [-2, -1, 1, 2], []),
    "OFF_KINK": ([1, -1], [], [0]),
    "OFF_HALF_INTEGERS": ([0, 1, fmpq(1, 4)], [], [HALF, -HALF]),
    "TRACED_BRANCH": ([1], [], [0, -1]),
}


@pytest.mark.parametrize("number_type", [fmpq, arb])
@pytest.mark.parametrize("name", POINTS)
def test_exact_points_are_classified(name, number_type):
    domain, (inside, outside, undecided) = getattr(domains, name), POINTS[name]
    domain.check_membership(np.array(list(map(number_type, inside))), "x")
    for points, error_type in ((outside, OutsideDomainError), (undecided, UndecidedError)):
        for point in points:
            with pytest.raises(error_type) as error:
                domain.check_membership(np.array([number_type(point)]), "x")
            assert (error.type is BoundaryError) == (point == 0 and domain.boundary_reason is not None)


@pytest.mark.parametrize("midpoint", [-0.5, 0.5])
@pytest.mark.parametrize("name", POINTS)
def test_ball_across_the_boundary_is_undecided(name, midpoint):
    with pytest.raises(UndecidedError, match="is not proved"):
        getattr(domains, name).check_membership(np.array([arb(midpoint, 1)]), "x")

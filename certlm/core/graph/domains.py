"""The sets on which elementwise functions are smooth."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from flint import arb, fmpq

from certlm.core.arithmetic.vector import Array, BallVector, compare_elements, to_element_array
from certlm.errors import LimitExceededError, OutsideDomainError, UndecidedError

type Relation = Callable[[Array, Any], Array]  # receives the elements and 0


class BoundaryError(LimitExceededError):
    """An argument is exactly 0, where its function is not smooth. F may be smooth there, as sqrt(x**4) is."""

    node: Any = None  # the function node, if known


def _test_elements(relation: Relation, values: BallVector) -> Array:
    if isinstance(relation, np.ufunc):
        return compare_elements(relation, values)
    return relation(to_element_array(values), 0)


class Domain(NamedTuple):
    """Both tests can fail on a ball, so neither is the negation of the other."""

    inside: Relation
    outside: Relation
    text: str
    boundary_reason: str | None = None  # if set, an element equal to 0 raises BoundaryError with this template
    interior_point: int = 1  # substituted for the argument of an unused element

    def check_membership(self, values: BallVector, subject: str) -> None:
        if not _test_elements(self.inside, values).all():
            if _test_elements(self.outside, values).any():
                raise OutsideDomainError(f"{subject} is not {self.text}")
            if self.boundary_reason is not None and compare_elements(np.equal, values).any():
                raise BoundaryError(self.boundary_reason.format(subject=subject))
            raise UndecidedError(f"{subject} is not proved {self.text}")


def _vectorize_predicate(predicate: Callable[[Any], bool]) -> Relation:
    return lambda elements, _: np.fromiter(map(predicate, elements.tolist()), bool, len(elements))


def _is_gamma_pole(value: arb | fmpq | float) -> bool:
    is_integer = value.q == 1 if isinstance(value, fmpq) else value.is_integer()
    return bool(is_integer and value <= 0)


def _is_gamma_regular(value: arb | fmpq) -> bool:
    if isinstance(value, fmpq):
        return not _is_gamma_pole(value)
    return bool(value > 0 or (value.is_finite() and not value.contains_integer()))


def _is_off_half_integers(value: arb | fmpq) -> bool:
    if isinstance(value, fmpq):
        return bool(value.q != 2)
    return bool(value.is_finite() and not (value + 0.5).contains_integer())


_NEVER = _vectorize_predicate(lambda _: False)

POSITIVE = Domain(np.greater, np.less_equal, "positive")
NOT_NEGATIVE = Domain(np.greater_equal, np.less, "zero or positive")
NONZERO = Domain(np.not_equal, np.equal, "different from zero")
REAL_LINE = Domain(_vectorize_predicate(lambda _: True), _NEVER, "real")
POSITIVE_WITH_BOUNDARY = Domain(
    np.greater,
    np.less,
    "positive",
    "{subject} is exactly 0 and is not proved to change sign, so F may or may not be smooth there",
)
GAMMA_DOMAIN = Domain(
    _vectorize_predicate(_is_gamma_regular),
    _vectorize_predicate(_is_gamma_pole),
    "different from 0 and the negative integers",
)
UNIT_INTERVAL = Domain(
    _vectorize_predicate(lambda value: bool(-1 < value < 1)),
    _vectorize_predicate(lambda value: bool(value <= -1 or value >= 1)),
    "strictly between -1 and 1",
    interior_point=0,
)
OFF_KINK = Domain(
    np.not_equal,
    _NEVER,
    "different from zero, so x may be on a kink",
    "x is exactly on a kink of abs, maximum, clip or a comparison, where F may have no derivative; "
    "if x is x0, perturb it so that it ties with no breakpoint or grid point",
)
OFF_HALF_INTEGERS = Domain(_vectorize_predicate(_is_off_half_integers), _NEVER, "to lie off the jumps of that function")
TRACED_BRANCH = Domain(
    np.greater,
    _NEVER,
    "positive",
    "x takes a Python branch of forward that was not traced; solve and verify trace it on demand, but a sweep or an "
    "audit has only the graph, so write the branch with np.where, np.maximum or np.minimum",
)

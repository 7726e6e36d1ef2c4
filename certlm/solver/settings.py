"""Precision, tolerance and timeout settings. They affect only how much is proved, never what is true."""

import numbers
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from flint import arb

from certlm import limits
from certlm.core.arithmetic.limbs.vector import check_arithmetic
from certlm.core.arithmetic.precision import use_precision
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic
from certlm.core.problem.compiled import INPUT_PRECISION
from certlm.deadline import Deadline
from certlm.errors import InputError
from certlm.modeling.compilation.field_values import parse_constant_vector


@dataclass(frozen=True)
class Settings:
    tightness: Any = "2**-53"  # the largest relative radius of a step and of its alpha
    precision: int | None = None  # bits of the first attempt; by default estimated from the problem
    max_precision: int = 4096
    time_limit: float = 3600  # seconds
    arithmetic: str = "auto"  # "flint" disables limb arithmetic

    def __post_init__(self) -> None:
        for name in ("max_precision", "precision")[: 1 if self.precision is None else 2]:
            bits = getattr(self, name)
            if not (isinstance(bits, numbers.Integral) and 2 <= int(bits) <= limits.PRECISION):
                raise InputError(f"{name} must be an integer number of bits from 2 to {limits.PRECISION}")
        if not (isinstance(self.time_limit, numbers.Real) and self.time_limit > 0):
            raise InputError("time_limit must be a positive number of seconds")
        check_arithmetic(self.arithmetic)
        if not arb((1, -limits.PRECISION)) < self.relative_radius < 1:
            raise InputError(f"tightness must lie strictly between 2**-{limits.PRECISION} and 1")

    @cached_property
    def relative_radius(self) -> arb:
        node = parse_constant_vector("tightness", self.tightness)
        if node.size != 1:
            raise InputError("tightness must be one number")
        with use_precision(INPUT_PRECISION):
            return EvaluationContext(Arithmetic.BALL).evaluate_scalar(node).lower()  # type: ignore[no-any-return]


def create_deadline(time_limit: float | None) -> Deadline:
    """Validates `time_limit`; None selects the default."""
    return Deadline((Settings() if time_limit is None else Settings(time_limit=time_limit)).time_limit)

"""The constants of one run: gamma, c and M at its own steps. docs/theory/run-constants.md derives their use."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

from flint import arb, fmpq

from certlm.core.arithmetic.rationals import get_endpoints, is_within_magnitude_limit
from certlm.core.arithmetic.rounding import round_up_decimal
from certlm_lemmas import Constants, Step, Verdict, combine
from certlm_lemmas.numbers import Absent, Number, Term, to_ball
from certlm_lemmas.verdict import check_less

_DIGITS = 4
_MAX_GAMMA = fmpq(10) ** 6  # used where w may be 0 at every step; any smaller gamma is valid too


class StepConstants(NamedTuple):
    """A quotient is None if it lacks an input, and not finite if its denominator may be 0."""

    inverse_gamma: arb | None  # |w| / (sigma R), which is finite also for w = 0
    solution_kappa: arb | None  # kappa(x_n, x_true)
    step_kappa: arb | None  # kappa(x_n, x_(n+1))
    squared_M: arb | None  # |T T* s| / (sigma R)
    error_decreases: Verdict
    violates_range_condition: bool  # gamma_n <= 1 is proved

    @property
    def gamma(self) -> arb | None:
        return None if self.inverse_gamma is None else _discard_unbounded(1 / self.inverse_gamma)

    @property
    def c(self) -> arb | None:
        if self.solution_kappa is None:
            return None
        return _discard_unbounded(_enclose_maximum((self.solution_kappa, self.step_kappa)))


def _discard_unbounded(value: arb | None) -> arb | None:
    return value if value is not None and value.is_finite() else None


def _enclose_maximum(values: Iterable[arb | None]) -> arb | None:
    balls = [value for value in values if value is not None]
    if not all(ball.is_finite() for ball in balls):
        return arb.nan()
    return reduce(arb.max, balls) if balls else None


def _enclose_quotient(numerator: Term, denominator: Term) -> arb | None:
    """The least k with `numerator` <= k `denominator`, for nonnegative terms."""
    if isinstance(numerator, Absent) or isinstance(denominator, Absent):
        return None
    return arb(0) if to_ball(numerator).is_zero() else to_ball(numerator) / to_ball(denominator)


def enclose_step_constants(step: Step, sigma: arb, is_affine: bool) -> StepConstants:
    def enclose_kappa(remainder: Term, distance: Term, change: Term) -> arb | None:
        vanishes = not isinstance(remainder, Absent) and (is_affine or distance == 0)
        return _enclose_quotient(fmpq(0) if vanishes else remainder, distance * change)

    inverse_gamma = _enclose_quotient(step.w_norm, step.R * sigma)
    return StepConstants(
        inverse_gamma=inverse_gamma,
        solution_kappa=enclose_kappa(step.remainder, step.E, step.misfit),
        step_kappa=enclose_kappa(step.step_remainder, step.H, step.change),
        squared_M=_enclose_quotient(step.normal_s_norm, step.R * sigma),
        error_decreases=check_less("decrease", "0 < D", 0, step.decrease).verdict,
        # By the forcing lemma, a state without a root has gamma_n <= 1; this decides the tie.
        violates_range_condition=inverse_gamma is not None and (step.no_root or inverse_gamma >= 1),
    )


def _round_up(value: arb | None) -> fmpq | None:
    """A short decimal above `value`, so that the link that defines the constant does not tie."""
    if value is None or not is_within_magnitude_limit(value.upper()):
        return None
    return fmpq(0) if value.is_zero() else round_up_decimal(value, _DIGITS, strictly=True)


@dataclass(frozen=True, eq=False)
class RunConstants:
    """`gamma`, `c` and `M` are None if they lack an input or have no finite enclosure."""

    steps: Sequence[StepConstants]
    inverse_gamma: arb | None
    gamma: arb | None
    c: arb | None
    M: arb | None

    @classmethod
    def from_steps(cls, steps: Sequence[StepConstants]) -> RunConstants:
        inverse_gamma = _discard_unbounded(_enclose_maximum(step.inverse_gamma for step in steps))
        gamma = None if inverse_gamma is None else _discard_unbounded(1 / inverse_gamma)
        c = None
        if all(step.solution_kappa is not None for step in steps):
            c = _enclose_maximum(kappa for step in steps for kappa in (step.solution_kappa, step.step_kappa))
        squared_M = _discard_unbounded(_enclose_maximum(step.squared_M for step in steps))
        M = None if squared_M is None else squared_M.nonnegative_part().sqrt()
        return cls(steps, inverse_gamma, gamma, _discard_unbounded(c), _discard_unbounded(M))

    @property
    def error_decreases(self) -> Verdict:
        """The verdict on |x_(n+1) - x_true| < |x_n - x_true| at every step."""
        verdicts = (step.error_decreases for step in self.steps)
        return combine(verdict for verdict in verdicts if verdict is not Verdict.NOT_APPLICABLE)

    @property
    def first_range_violation(self) -> int | None:
        """The first index with gamma_n <= 1, where the range condition fails for every gamma."""
        return next((n for n, step in enumerate(self.steps) if step.violates_range_condition), None)

    @property
    def proved_gamma(self) -> fmpq | None:
        """A short decimal in (1, gamma_run), or None if gamma_run > 1 is not proved."""
        if self.inverse_gamma is None or not self.inverse_gamma < 1:
            return None
        if self.inverse_gamma < 1 / _MAX_GAMMA:
            return _MAX_GAMMA
        lower, scale = 1 / get_endpoints(self.inverse_gamma)[1], fmpq(10) ** (_DIGITS - 1)
        while (rounded := ((lower * scale).ceil() - 1) / scale) <= 1:
            scale *= scale
        return rounded

    def _select_gamma(self) -> Number | None:
        """If no gamma > 1 is valid, 1 gives the weakest form of the Fejer inequality: H^2 <= D."""
        if self.first_range_violation is not None:
            return fmpq(1)
        return self.proved_gamma or self.gamma

    def complete_constants(self, constants: Constants, names: Iterable[str]) -> Constants:
        """Fill in those of `names` that are missing. The theorem's gamma counts as missing unless it exceeds 1."""
        has_gamma = check_less("gamma", "1 < gamma", 1, constants.get_symbols().gamma).verdict is Verdict.PROVED
        values = {"gamma": None if has_gamma else self._select_gamma(), "c": _round_up(self.c), "M": _round_up(self.M)}
        used = {name: values[name] for name in names if getattr(constants, name) is None and values[name] is not None}
        return replace(constants, **used, from_run=frozenset(used))  # type: ignore[arg-type]

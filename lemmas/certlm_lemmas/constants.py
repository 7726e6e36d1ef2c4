"""The constants of the theorem, and what the caller knows of its hypotheses."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from certlm_lemmas.numbers import Number, Term, reciprocal, to_term
from certlm_lemmas.verdict import Verdict


class Symbols(NamedTuple):
    """The constants as they enter formulas: each is a number or Absent."""

    sigma: Term
    tau: Term
    delta: Term
    c: Term
    M: Term
    e0: Term
    radius: Term
    gamma: Term
    q: Term


@dataclass(frozen=True, eq=False)
class Constants:
    """The verdicts speak of the ball of radius 2 `radius` around x0, or without `radius` of the whole domain."""

    sigma: Number
    tau: Number | None = None
    delta: Number | None = None
    c: Number | None = None
    M: Number | None = None
    e0: Number | None = None
    radius: Number | None = None
    gamma: Number | None = None  # By default sigma tau / (1 + c e0 (1 + tau)).
    cone: Verdict = Verdict.ASSUMED
    noise_bound: Verdict = Verdict.ASSUMED
    ball_in_domain: Verdict = Verdict.ASSUMED
    derivative_bound: Verdict = Verdict.ASSUMED
    e0_is_bound: bool = False  # e0 is only a user's upper bound for |x0 - x_true|.
    c_is_bound: bool = False  # c is only a derived upper bound for the cone constant, so it claims no B unless q < 1.
    # Those of "gamma", "c" and "M" that the caller has proved only at the steps of this run, and not on the ball.
    from_run: frozenset[str] = frozenset()
    is_gamma_independent: bool = False  # `gamma` is not claimed to follow from the range bound.

    def remove_run_constants(self) -> Constants:
        """The constants that the theorem's hypotheses refer to."""
        return replace(self, **dict.fromkeys(self.from_run), from_run=frozenset())  # type: ignore[arg-type]

    def get_symbols(self) -> Symbols:
        sigma, tau = to_term(self.sigma, "sigma"), to_term(self.tau, "tau")
        c, e0 = to_term(self.c, "c"), to_term(self.e0, "e0")
        default_gamma = sigma * tau * reciprocal(1 + c * e0 * (1 + tau))
        return Symbols(
            sigma=sigma,
            tau=tau,
            delta=to_term(self.delta, "delta"),
            c=c,
            M=to_term(self.M, "M"),
            e0=e0,
            radius=to_term(self.radius, "radius"),
            gamma=default_gamma if self.gamma is None else to_term(self.gamma, "gamma"),
            q=(sigma + c * e0) * reciprocal(1 - c * e0),
        )

"""Verdicts, the three-way comparisons that reach them, and the record of one lemma's check."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal

from flint import arb, fmpq

from certlm_lemmas.numbers import Absent, Number, Surd, Term, compute_signed_square, simplify_number, to_ball

# I: an identity. G: true of all vectors. H: rests on a hypothesis, and may tie. S: likewise, but strict.
type Kind = Literal["I", "G", "H", "S"]
type Side = Term | int

_CONSISTENCY_TOLERANCE = fmpq(1, 1 << 20)  # Only separates CONSISTENT from UNDECIDED; nothing is proved by it.


class Verdict(StrEnum):
    PROVED = "proved"
    REFUTED = "refuted"
    UNDECIDED = "undecided"
    NOT_APPLICABLE = "not-applicable"
    ASSUMED = "assumed"
    CONDITIONAL = "conditional"
    CONSISTENT = "consistent"  # Links of kind I and G whose margin is a narrow ball around 0.


_WEAKEST_FIRST = (
    Verdict.REFUTED,
    Verdict.UNDECIDED,
    Verdict.NOT_APPLICABLE,
    Verdict.CONDITIONAL,
    Verdict.ASSUMED,
    Verdict.PROVED,
)


def combine(verdicts: Iterable[Verdict]) -> Verdict:
    """The verdict on "all of these hold": that of the weakest, and not applicable when there are none.

    A part that was not evaluated prevents a proof of the conjunction. A consistent part counts as undecided.
    """
    parts = (Verdict.UNDECIDED if verdict is Verdict.CONSISTENT else verdict for verdict in verdicts)
    return min(parts, key=_WEAKEST_FIRST.index, default=Verdict.NOT_APPLICABLE)


@dataclass(frozen=True, eq=False)
class Link:
    """One claim. It holds if margin >= 0 (> 0 if strict). `how` says what decided it, or why nothing could."""

    name: str
    statement: str
    kind: Kind
    verdict: Verdict
    left: arb | fmpq | None = None
    right: arb | fmpq | None = None
    margin: arb | fmpq | None = None
    how: str = ""

    def resolve_undecided(self, verdict: Verdict, how: str) -> Link:
        """This link with a verdict known by other means, if its own numbers are finite and decide nothing."""
        is_undecided = self.verdict in (Verdict.UNDECIDED, Verdict.CONSISTENT)
        if is_undecided and self.margin is not None and to_ball(self.margin).is_finite():
            return replace(self, verdict=verdict, how=how)
        return self


@dataclass(frozen=True, eq=False)
class Check:
    """One lemma at one step, or over one run."""

    lemma: str
    premises: tuple[Link, ...]
    links: tuple[Link, ...]
    conclusions: tuple[Link, ...]
    from_run: frozenset[str] = frozenset()  # the constants of the run that the conclusions refer to

    @property
    def premises_verdict(self) -> Verdict:
        return combine(link.verdict for link in self.premises)

    @property
    def conclusion_verdict(self) -> Verdict:
        return combine(link.verdict for link in self.conclusions)


def check_less(name: str, statement: str, left: Side, right: Side, kind: Kind = "S") -> Link:
    """left < right."""
    return _compare(name, statement, kind, left, "<", right, 0)


def check_less_equal(name: str, statement: str, left: Side, right: Side, kind: Kind = "H", scale: Side = 0) -> Link:
    """left <= right. `scale` is the size of the terms, for sides that may both vanish."""
    return _compare(name, statement, kind, left, "<=", right, scale)


def check_equal(name: str, statement: str, left: Side, right: Side, kind: Kind = "I", scale: Side = 0) -> Link:
    """left = right, with the margin -|right - left|. Only exact numbers can prove it."""
    return _compare(name, statement, kind, left, "=", right, scale)


def create_not_applicable_link(name: str, statement: str, reason: str, kind: Kind = "H") -> Link:
    return Link(name, statement, kind, Verdict.NOT_APPLICABLE, how=reason)


def _compare(name: str, statement: str, kind: Kind, left: Side, relation: str, right: Side, scale: Side) -> Link:
    if isinstance(left, Absent):
        return create_not_applicable_link(name, statement, f"needs {left.name}", kind)
    if isinstance(right, Absent):
        return create_not_applicable_link(name, statement, f"needs {right.name}", kind)
    left, right = simplify_number(left), simplify_number(right)
    margin = _to_ball_or_rational(right - left)
    if isinstance(left, arb) or isinstance(right, arb):
        gap, how = to_ball(margin), "balls"
        verdict = _decide_sign(gap, relation) if gap.is_finite() else Verdict.UNDECIDED
    else:
        how = "exact arithmetic"
        verdict = _decide_sign(compute_signed_square(right) - compute_signed_square(left), relation)
    if verdict is Verdict.UNDECIDED and kind in "IG" and _is_narrow(to_ball(margin), left, right, scale):
        verdict = Verdict.CONSISTENT
    if relation == "=":
        margin = -abs(margin) if isinstance(margin, arb) else min(margin, -margin)
    return Link(name, statement, kind, verdict, _to_ball_or_rational(left), _to_ball_or_rational(right), margin, how)


def _decide_sign(gap: arb | fmpq, relation: str) -> Verdict:
    """Both outcomes are tested: on balls, a comparison that is False means only "not proved"."""
    holds, fails = {"<": (gap > 0, gap <= 0), "<=": (gap >= 0, gap < 0), "=": (gap == 0, gap < 0 or gap > 0)}[relation]
    return Verdict.PROVED if holds else Verdict.REFUTED if fails else Verdict.UNDECIDED


def _is_narrow(margin: arb, *terms: Side) -> bool:
    sizes = (abs(to_ball(term)) for term in terms if not isinstance(term, Absent))
    return margin.is_finite() and any(
        size.is_finite() and margin.rad() <= size * _CONSISTENCY_TOLERANCE for size in sizes
    )


def _to_ball_or_rational(number: Number) -> arb | fmpq:
    return to_ball(number) if isinstance(number, Surd) else number

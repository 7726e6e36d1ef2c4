"""The proved differences between two records of one problem."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

from certlm.core.iteration.loop import Status
from certlm.regression.baseline_file import BaselineRecord, Endpoints, LemmaRecord, Margin
from certlm_lemmas import Verdict, combine

_NO_LEMMA = LemmaRecord(Verdict.NOT_APPLICABLE, Verdict.NOT_APPLICABLE, {}, {})
# The links that refer to none of c, M, gamma, K and the radius. Their margins are comparable between releases.
_CONSTANT_FREE_LINKS = ("R3", "E6", "F5", "T2a", "T3a", "T9a", "T10a", "T12")


class Effect(StrEnum):
    WORSE = "worse"
    CHANGED = "changed"
    MISSING = "missing"
    BETTER = "better"
    NEWLY_DECIDED = "newly-decided"
    NEW = "new"
    INFORMATIONAL = "informational"


class Change(NamedTuple):
    """`step` is the run's, or the baseline's where the run has none."""

    problem: str
    lemma: str | None
    what: str
    step: int | None
    baseline: str
    now: str
    effect: Effect

    def __str__(self) -> str:
        step = "" if self.step is None else f" at step {self.step}"
        location = ", ".join(filter(None, (self.problem, self.lemma, f"{self.what}{step}")))
        return f"{location}: was {self.baseline}, is {self.now} ({self.effect})"


def diff_records(name: str, old: BaselineRecord | None, new: BaselineRecord | None) -> Iterator[Change]:
    if old is None or new is None:
        old_value, now = ("absent" if record is None else "present" for record in (old, new))
        yield Change(name, None, "problem", None, old_value, now, Effect.NEW if old is None else Effect.MISSING)
        return
    if old.input_fingerprint not in (None, new.input_fingerprint) and new.input_fingerprint is not None:
        yield Change(name, None, "input", None, old.input_fingerprint, new.input_fingerprint, Effect.INFORMATIONAL)
    if old.status != new.status:
        yield Change(name, None, "status", new.index, str(old.status), str(new.status), Effect.CHANGED)
        if new.status == Status.SOLVE_UNVERIFIED:
            return  # the index and margins of a part of the run are not comparable
    if old.index != new.index:
        yield Change(name, None, "index", None, str(old.index), str(new.index), Effect.CHANGED)
    yield from _compare_final_iterates(name, old, new)
    is_upgrade = old.checker_version < new.checker_version
    verdicts = ({"verdict": record.verdict, **record.hypotheses} for record in (old, new))
    for what, before, after in _zip_by_key(*verdicts):
        if effect := _compare_verdicts(before, after, is_upgrade):
            yield Change(name, None, what, None, before or "none", after or "none", effect)
    for what, stored, current in (("M", old.M, new.M), ("c", old.c, new.c), ("B", old.B, new.B)):
        if effect := _compare_enclosures(stored, current, rising=Effect.WORSE, falling=Effect.BETTER):
            yield Change(name, None, what, None, _format_endpoints(stored), _format_endpoints(current), effect)
    has_other_constants = is_upgrade and (bool(new.run_constants) or (old.M, old.c, old.B) != (new.M, new.c, new.B))
    for lemma, earlier, later in _zip_by_key(old.lemmas, new.lemmas):
        records = earlier or _NO_LEMMA, later or _NO_LEMMA
        # Checker version 1 evaluated B with a derived c that gives q >= 1, where B bounds nothing.
        is_bound_dropped = is_upgrade and lemma == "stopping_bound" and _is_vacuous_lemma_dropped(*records)
        for change in _compare_lemma_verdicts(name, lemma, *records, is_upgrade):
            yield change._replace(effect=Effect.INFORMATIONAL) if is_bound_dropped else change
        for link, change in _compare_links(name, lemma, *records):
            is_comparable = not (has_other_constants or is_bound_dropped) or link in _CONSTANT_FREE_LINKS
            yield change if is_comparable else change._replace(effect=Effect.INFORMATIONAL)


def _is_vacuous_lemma_dropped(old: LemmaRecord, new: LemmaRecord) -> bool:
    return old.premises is Verdict.REFUTED and new.conclusion is Verdict.NOT_APPLICABLE


def _compare_final_iterates(name: str, old: BaselineRecord, new: BaselineRecord) -> Iterator[Change]:
    if old.final_iterate is None or new.final_iterate is None:
        return
    for label, stored, current in _zip_by_key(old.final_iterate, new.final_iterate):
        if _compare_enclosures(stored, current, rising=Effect.CHANGED, falling=Effect.CHANGED):
            old_text, new_text = _format_endpoints(stored), _format_endpoints(current)
            yield Change(name, None, f"final iterate: {label}", None, old_text, new_text, Effect.CHANGED)


def _compare_lemma_verdicts(
    name: str, lemma: str, old: LemmaRecord, new: LemmaRecord, is_upgrade: bool
) -> Iterator[Change]:
    verdict_pairs = {"premises": (old.premises, new.premises), "conclusion": (old.conclusion, new.conclusion)}
    for what, (before, after) in verdict_pairs.items():
        if effect := _compare_verdicts(before, after, is_upgrade):
            yield Change(name, lemma, what, None, before, after, effect)


def _compare_links(name: str, lemma: str, old: LemmaRecord, new: LemmaRecord) -> Iterator[tuple[str, Change]]:
    for link, step in new.refuted.items():
        if link not in old.refuted:
            yield link, Change(name, lemma, link, step, "not refuted", "refuted", Effect.WORSE)
    for link, step in old.refuted.items():
        if link not in new.refuted:
            yield link, Change(name, lemma, link, step, "refuted", "not refuted", Effect.BETTER)
    for link, stored, current in _zip_by_key(old.margins, new.margins):
        old_value, now = (margin.margin if margin else None for margin in (stored, current))
        if effect := _compare_enclosures(old_value, now, rising=Effect.BETTER, falling=Effect.WORSE):
            step = next(margin.step for margin in (current, stored) if margin)
            old_text, new_text = _format_margin(stored, step), _format_margin(current, step)
            yield link, Change(name, lemma, f"margin of {link}", step, old_text, new_text, effect)


def _zip_by_key[T](old: Mapping[str, T], new: Mapping[str, T]) -> Iterator[tuple[str, T | None, T | None]]:
    return ((key, old.get(key), new.get(key)) for key in {**new, **old})


def _compare_verdicts(old: Verdict | None, new: Verdict | None, is_upgrade: bool) -> Effect | None:
    """Only an affirmative verdict can be an improvement: from refuted to undecided, a proof is lost."""
    if old == new:
        return None
    if is_upgrade and old in (Verdict.UNDECIDED, Verdict.NOT_APPLICABLE):
        if new in (Verdict.PROVED, Verdict.REFUTED):
            return Effect.NEWLY_DECIDED
        if new in (Verdict.UNDECIDED, Verdict.NOT_APPLICABLE):
            return Effect.INFORMATIONAL
    if new not in (Verdict.PROVED, Verdict.ASSUMED, Verdict.CONDITIONAL):
        return Effect.WORSE
    return Effect.WORSE if old is not None and combine([old, new]) is new else Effect.BETTER


def _compare_enclosures(old: Endpoints | None, new: Endpoints | None, rising: Effect, falling: Effect) -> Effect | None:
    if old is None or new is None:
        return None if old == new else Effect.WORSE if new is None else Effect.BETTER
    return rising if Decimal(new[0]) > Decimal(old[1]) else falling if Decimal(new[1]) < Decimal(old[0]) else None


def _format_endpoints(endpoints: Endpoints | None) -> str:
    return "none" if endpoints is None else "[{}, {}]".format(*endpoints)


def _format_margin(margin: Margin | None, step: int | None) -> str:
    if margin is None:
        return "none"
    return _format_endpoints(margin.margin) + ("" if margin.step == step else f" at step {margin.step}")

"""The links of lemmas: the failing and the tightest ones by default, and all of them in verbose output."""

import math
from collections.abc import Iterable, Iterator, Mapping

from certlm.core.verdicts.theorem import LemmaResult, StepLink
from certlm.results.table import IS_VERBOSE, Cell, Heading, Table
from certlm_lemmas import Check, Verdict
from certlm_lemmas.numbers import to_ball

type NamedLink = tuple[str, StepLink]  # the name is that of a lemma or a hypothesis

LINK_LEGEND = (
    "r = y_delta - F(x), e = x - x_true, h is the step; R, E and H are their norms.",
    "T = F'(x), s = r - T h, w = T e + r, D = E^2 - |e + h|^2.",
)
_FAILING_VERDICTS = (Verdict.REFUTED, Verdict.UNDECIDED)
_WORST_FIRST = (*_FAILING_VERDICTS, Verdict.ASSUMED, Verdict.CONDITIONAL, Verdict.CONSISTENT, Verdict.PROVED)


def find_failed_links(lemmas: Iterable[LemmaResult]) -> Iterator[NamedLink]:
    """The refuted links of each lemma, and the first link that keeps it from being proved."""
    for lemma in lemmas:
        refuted = [step_link for step_link in lemma.conclusions if step_link.link.verdict is Verdict.REFUTED]
        obstacles = [lemma.obstacle] if lemma.obstacle else []
        yield from ((lemma.name, step_link) for step_link in (*refuted, *lemma.refuted_links, *obstacles))


def select_first_occurrences(named_links: Iterable[NamedLink]) -> list[NamedLink]:
    first_links: dict[tuple[str, str], NamedLink] = {}
    for name, step_link in named_links:
        first_links.setdefault((name, step_link.link.name), (name, step_link))
    return list(first_links.values())


def _estimate_relative_margin(step_link: StepLink) -> float:
    """The margin divided by the larger side. It only orders links for display."""
    link = step_link.link
    if link.margin is None or link.left is None or link.right is None:
        return math.inf
    ratio = float(to_ball(link.margin).mid() / abs(to_ball(link.left).mid()).max(abs(to_ball(link.right).mid())))
    return 0 if math.isnan(ratio) else ratio


def _get_severity_key(step_link: StepLink) -> tuple[int, float]:
    verdict = step_link.link.verdict
    rank = _WORST_FIRST.index(verdict) if verdict in _WORST_FIRST else len(_WORST_FIRST)
    return rank, _estimate_relative_margin(step_link)


def _build_link_table(named_links: Iterable[NamedLink], has_steps: bool) -> Table:
    rows: list[list[Cell]] = [
        [name, link.name, step, link.statement, link.left, link.right] for name, (step, link) in named_links
    ]
    table = Table(("part", "link", "step", "statement", "left", "right"), rows)
    return table if has_steps and any(row[2] is not None for row in rows) else table.drop_columns("step")


def _render_all_links(lemma: LemmaResult, has_steps: bool) -> Iterator[str | Table]:
    rows: list[list[Cell]] = []
    for role in ("premise", "link", "conclusion"):
        occurrences: dict[tuple[str, str], list[StepLink]] = {}
        for step, check in lemma.checks.items():
            for link in getattr(check, f"{role}s"):
                if role != "link" or link not in check.conclusions:
                    occurrences.setdefault((link.name, link.statement), []).append(StepLink(step, link))
        for step, link in (min(step_links, key=_get_severity_key) for step_links in occurrences.values()):
            notes = ", ".join(
                note for note in (role, link.how) if note not in ("link", "balls", "exact arithmetic", "")
            )
            statement = f"{link.statement} ({notes})" if notes else link.statement
            rows.append([link.name, step, statement, link.left, link.right, link.margin, link.verdict])
    if rows:
        yield Heading(f"Links of {lemma.name}" + ", each at its worst step" * has_steps)
        table = Table(("link", "step", "statement", "left", "right", "margin", "verdict"), rows)
        yield table if has_steps else table.drop_columns("step")


def render_links(
    lemmas: Iterable[LemmaResult], hypothesis_links: Iterable[NamedLink] = (), has_steps: bool = True
) -> Iterator[str | Table]:
    lemmas = list(lemmas)
    failed_links = select_first_occurrences([*hypothesis_links, *find_failed_links(lemmas)])
    for verdict in _FAILING_VERDICTS:
        if selected := [(name, step_link) for name, step_link in failed_links if step_link.link.verdict is verdict]:
            table = _build_link_table(selected, has_steps)
            yield Heading(f"{verdict.capitalize()} links" + ", each at its first step" * ("step" in table.headings))
            yield table
    if IS_VERBOSE.get():
        for lemma in lemmas:
            yield from _render_all_links(lemma, has_steps)
    elif tightest_links := [
        (lemma.name, min(lemma.margins, key=_estimate_relative_margin))
        for lemma in lemmas
        if lemma.conclusion is Verdict.PROVED and lemma.margins
    ]:
        yield Heading("Tightest proved links, by relative margin (--verbose shows all links)")
        yield _build_link_table(tightest_links, has_steps)


def render_step_checks(checks: Mapping[str, Check]) -> Iterator[str | Table]:
    """The verdicts and links of the lemmas at one step."""
    if checks:
        rows = [[name, check.premises_verdict, check.conclusion_verdict] for name, check in checks.items()]
        yield Table(("lemma", "premises", "conclusion"), rows)
        yield from render_links((LemmaResult(name, {0: check}) for name, check in checks.items()), has_steps=False)

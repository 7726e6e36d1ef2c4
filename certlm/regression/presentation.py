"""The changes of one problem as sentences and tables: the cause first, then the worse and the better ones."""

from collections.abc import Iterator, Mapping, Sequence

from certlm.regression.diff import Change, Effect
from certlm.results.table import IS_VERBOSE, Cell, Heading, Table

type LinkStatements = Mapping[tuple[str | None, str], str]  # by the names of the lemma and the link

_MARGIN_PREFIX = "margin of "
_MAX_MARGIN_ROWS = 4


def _is_margin(change: Change) -> bool:
    return change.what.startswith(_MARGIN_PREFIX)


def _describe_subject(change: Change, statements: LinkStatements) -> str:
    link_name = change.what.removeprefix(_MARGIN_PREFIX)
    step = "" if change.step is None or change.lemma is None else f", step {change.step}"
    if statement := statements.get((change.lemma, link_name)):
        return f"{_MARGIN_PREFIX * _is_margin(change)}{statement} ({link_name}{step})"
    return change.what if change.lemma is None else f"{change.what} of {change.lemma}{step}"


def render_cause(changes: Sequence[Change], alarms: Sequence[Change], statements: LinkStatements) -> Iterator[str]:
    """`diff_records` yields causes before their consequences, so the first alarm is the most fundamental one."""
    for change in changes:
        if change.what == "input":
            yield f"The input of {change.problem} changed: its model, data or parameters differ from the baseline's."
    for alarm in alarms[:1]:
        if alarm.effect is Effect.MISSING:
            yield f"{alarm.problem} is in the baseline, but is not given."
        else:
            yield f"{alarm.problem}: {_describe_subject(alarm, statements)} was {alarm.baseline}, and is {alarm.now}."


def render_changes(
    changes: Sequence[Change], alarms: Sequence[Change], statements: LinkStatements
) -> Iterator[str | Table]:
    """One table for each effect. Margins are limited to _MAX_MARGIN_ROWS if they fail, and counted otherwise."""
    for effect in (Effect.CHANGED, Effect.WORSE, Effect.BETTER, Effect.NEWLY_DECIDED, Effect.INFORMATIONAL):
        group = [change for change in changes if change.effect is effect and change.what != "input"]
        if not group:
            continue
        margins = list(filter(_is_margin, group))
        margin_limit = len(margins) if IS_VERBOSE.get() else _MAX_MARGIN_ROWS * (group[0] in alarms)
        visible_changes = [change for change in group if not _is_margin(change)] + margins[:margin_limit]
        hidden_count = len(group) - len(visible_changes)
        note = f" ({hidden_count} margin{'s' * (hidden_count > 1)} omitted; see --verbose)" * bool(hidden_count)
        yield Heading(f"{group[0].problem}: {effect}{note}")
        rows: list[list[Cell]] = [
            [_describe_subject(row, statements), row.baseline, row.now] for row in visible_changes
        ]
        if rows:
            yield Table(("what", "baseline", "now"), rows)

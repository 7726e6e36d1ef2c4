"""Runs problems, and compares their bounds with a stored baseline."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from certlm.api.lemma_checks import LemmaChecks, list_checks
from certlm.api.solve import verify
from certlm.core.iteration.loop import Status
from certlm.deadline import Deadline, load_within_deadline
from certlm.errors import InputError
from certlm.files.outputs import check_output_directory, lock_output
from certlm.files.paths import prefix_errors
from certlm.files.problem_file import load
from certlm.modeling.problem import Problem
from certlm.regression.baseline_file import BaselineRecord, read_baseline, write_baseline
from certlm.regression.diff import Change, Effect, diff_records
from certlm.regression.presentation import LinkStatements, render_cause, render_changes
from certlm.regression.rounding import RoundedResult
from certlm.results.table import Heading, Renderable, Table
from certlm.results.verification import Verification
from certlm.solver.settings import create_deadline

Source = Problem | str | os.PathLike[str]
_FINE_TIGHTNESS = "2**-160"


@dataclass(frozen=True)
class Policy:
    update: bool = False  # store these problems' records, and keep the others'
    prune: bool = False  # with update: drop the others'
    strict: bool = False  # a change for the better fails too
    subset: bool = False  # the baseline may hold problems that are not given

    def __post_init__(self) -> None:
        if self.prune and (self.subset or not self.update):
            raise InputError("--prune needs --update, and cannot go with --subset")


@dataclass(frozen=True, eq=False, repr=False)
class Regression(Renderable):
    """`changes` and `unverified` (the reasons) are by the problems' names."""

    baseline: Path
    policy: Policy
    changes: dict[str, list[Change]]
    unverified: dict[str, str]
    names_without_iterate: list[str]  # the stored record has no final iterate to compare
    link_statements: LinkStatements = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Regression: {self.statement}>"

    def get_alarms(self, name: str) -> list[Change]:
        improvements = [] if self.policy.strict else [Effect.BETTER, Effect.NEWLY_DECIDED]
        passing_effects = [Effect.NEW, Effect.INFORMATIONAL, *improvements]
        return [change for change in self.changes[name] if not (self.policy.update or change.effect in passing_effects)]

    @property
    def alarms(self) -> list[Change]:
        return [alarm for name in self.changes for alarm in self.get_alarms(name)]

    def get_undecided_reason(self, name: str) -> str | None:
        """Why the problem could not be compared, or stored."""
        if name in self.unverified:
            effect = "so it is not stored" if self.policy.update else "so its bounds are not compared"
            return f"{name} is not fully verified, {effect}: {self.unverified[name]}."
        if not self.policy.update and any(change.effect is Effect.NEW for change in self.changes[name]):
            return f"{name} is not in the baseline; add it with --update."
        return None

    @property
    def doubts(self) -> list[str]:
        return list(filter(None, map(self.get_undecided_reason, self.changes)))

    @property
    def passed(self) -> bool:
        return not (self.alarms or self.doubts)

    @property
    def statement(self) -> str:
        count, undecided_count = len(self.changes), len(self.doubts)
        if self.policy.update:
            dropped = sum(change.effect is Effect.MISSING for changes in self.changes.values() for change in changes)
            suffix = f", and dropped {dropped}" * bool(dropped)
            return (
                f"Stored {count - dropped - undecided_count} of {count - dropped} problems in {self.baseline}{suffix}."
            )
        if failed := sum(bool(self.get_alarms(name)) for name in self.changes):
            return f"Regression in {failed} of {count} problems against {self.baseline}. If meant, use --update."
        return f"No regression in {count - undecided_count} of {count} problems against {self.baseline}."

    def render_blocks(self) -> Iterator[str | Table]:
        yield Heading(self.statement)
        for name, changes in self.changes.items():
            yield from render_cause(changes, self.get_alarms(name), self.link_statements)
        yield from self.doubts
        yield from self._render_hints()
        for name, changes in self.changes.items():
            yield from render_changes(changes, self.get_alarms(name), self.link_statements)

    def _render_hints(self) -> Iterator[str]:
        effects = {change.effect for changes in self.changes.values() for change in changes}
        for label, effect in (("Added", Effect.NEW), ("Dropped", Effect.MISSING)):
            if self.policy.update and effect in effects:
                matches = [name for name, changes in self.changes.items() if changes and changes[0].effect is effect]
                if matches := [name for name in matches if name not in self.unverified]:
                    yield f"{label}: {', '.join(matches)}."
        if self.names_without_iterate and not self.policy.update:
            names = ", ".join(self.names_without_iterate)
            yield f"The baseline has no final iterate to compare for {names}; store it with --update."
        if self.passed and not self.policy.update and Effect.BETTER in effects:
            yield "A change for the better fails only with --strict."
        if not self.policy.update and Effect.NEWLY_DECIDED in effects:
            yield "This release decides verdicts that the baseline's release did not; store them with --update."
        if not self.policy.update and Effect.MISSING in effects:
            yield "To check only some problems, use --subset; to drop the missing ones, --update --prune."


def regress(
    problems: Source | Iterable[Source],
    baseline: str | os.PathLike[str],
    *,
    update: bool = False,
    prune: bool = False,
    strict: bool = False,
    subset: bool = False,
    **options: Any,
) -> Regression:
    """Verify problems, or problem files, and compare them with the baseline by name. Options are those of `verify`.

    Only `update` writes the baseline. It keeps the problems that are not given, unless `prune`.
    With `strict` a change for the better fails too. With `subset` a problem that is not given is not missing.
    """
    jobs = {
        name: partial(compute_record, problem, deadline, **options)
        for name, (problem, deadline) in load_problems_by_name(problems, options.get("time_limit")).items()
    }
    return compare_with_baseline(jobs, Path(baseline), Policy(update, prune, strict, subset))


def load_problems_by_name(
    sources: Source | Iterable[Source], time_limit: float | None = None, load_file: Callable[[str], Problem] = load
) -> dict[str, tuple[Problem, Deadline]]:
    """Each problem, and the deadline with the part of `time_limit` that remains after loading it."""
    problems: dict[str, tuple[Problem, Deadline]] = {}
    labels: dict[str, str] = {}
    for source in [sources] if isinstance(sources, str) or not isinstance(sources, Iterable) else sources:
        if not isinstance(source, Problem | str | os.PathLike):
            raise InputError(f"a certlm.Problem or the path of a problem file is needed, not {source!r:.40}")
        deadline = create_deadline(time_limit)
        if isinstance(source, Problem):
            problem, label = source, "a Problem"
        else:
            problem, label = load_within_deadline(load_file, os.fspath(source), deadline), str(source)
        if (name := problem.instance.name) in problems:
            raise InputError(f"{labels[name]} and {label} are both named {name!r:.60}; give each its own `name`")
        problems[name], labels[name] = (problem, deadline), label
    if not problems:
        raise InputError("no problem is given")
    return problems


def compute_record(problem: Problem, deadline: Deadline | None = None, **options: Any) -> RoundedResult:
    """If the endpoints of a ball round differently, verify once more with _FINE_TIGHTNESS."""
    first = RoundedResult(result := verify(problem, deadline=deadline, **options))
    if first.is_sharp or _describe_incomplete_result(result):
        return first
    options.update(tightness=_FINE_TIGHTNESS, precision=None)
    finer = verify(problem, deadline=deadline, **options)
    return first if _describe_incomplete_result(finer) else RoundedResult(finer)


def _describe_incomplete_result(result: Verification) -> str | None:
    return result.run.reason if result.run.status is Status.SOLVE_UNVERIFIED else result.interruption


def compare_with_baseline(
    jobs: Mapping[str, Callable[[], RoundedResult]], path: Path, policy: Policy, expected_unverified: Iterable[str] = ()
) -> Regression:
    stored = _read_records(path, policy)  # first, so that an invalid baseline is reported before any run
    records: dict[str, BaselineRecord] = {}
    unverified: dict[str, str] = {}
    interrupted: set[str] = set()  # the run is complete, but its verdicts are not
    link_statements: dict[tuple[str | None, str], str] = {}
    for name, job in jobs.items():
        rounded = job()
        records[name], result = rounded.record, rounded.result
        link_statements |= _collect_link_statements(result)
        reason = _describe_incomplete_result(result) if isinstance(result, Verification) else None
        if reason and name not in expected_unverified:
            unverified[name] = reason
            if records[name].status is not Status.SOLVE_UNVERIFIED:
                interrupted.add(name)
    includes_missing = policy.prune if policy.update else not policy.subset
    names = records | stored if includes_missing else records
    changes = {name: list(diff_records(name, stored.get(name), records.get(name))) for name in names}
    changes |= {name: [] for name in interrupted}
    if policy.update:
        verified = {name: record for name, record in records.items() if name not in unverified}
        _merge_records(path, policy, verified, pruned_names=stored.keys() - jobs.keys() if policy.prune else set())
    names_with_iterate = (name for name, record in records.items() if record.final_iterate)
    names_without_iterate = [name for name in names_with_iterate if name in stored and not stored[name].final_iterate]
    return Regression(path, policy, changes, unverified, names_without_iterate, link_statements)


def _collect_link_statements(result: Verification | LemmaChecks) -> LinkStatements:
    """A conclusion takes precedence over a link with the same name."""
    checks = list_checks(result)
    return {(check.lemma, link.name): link.statement for check in checks for link in (*check.links, *check.conclusions)}


def _merge_records(path: Path, policy: Policy, records: dict[str, BaselineRecord], pruned_names: set[str]) -> None:
    """Re-read the baseline under its lock, so that records added by a concurrent update are kept."""
    with lock_output(path):
        current = _read_records(path, policy)
        merged = {name: record for name, record in current.items() if name not in pruned_names} | records
        if merged != current:
            write_baseline(path, merged)


def _read_records(path: Path, policy: Policy) -> dict[str, BaselineRecord]:
    if os.path.lexists(path):
        return read_baseline(path)
    if not policy.update:
        raise InputError(f"{path}: there is no such baseline; make it with --update")
    with prefix_errors(path):
        check_output_directory(path.parent)
    return {}

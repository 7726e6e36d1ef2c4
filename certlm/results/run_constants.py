"""The public result types for the constants of a run."""

from collections.abc import Iterator
from typing import NamedTuple

from certlm.core.arithmetic.rounding import format_enclosure, round_outward
from certlm.core.verdicts.run_constants import RunConstants
from certlm.results.interval import Interval, get_ball, wrap_ball
from certlm.results.table import Renderable, Table
from certlm_lemmas import Verdict


class StepConstantIntervals(NamedTuple):
    gamma: Interval | None
    c: Interval | None


class RunConstantIntervals(Renderable):
    """Facts about one run. A constant is None if it lacks an input or has no finite enclosure."""

    def __init__(self, constants: RunConstants) -> None:
        self.gamma, self.c, self.M = map(wrap_ball, (constants.gamma, constants.c, constants.M))
        self.steps = [StepConstantIntervals(wrap_ball(step.gamma), wrap_ball(step.c)) for step in constants.steps]

    def __repr__(self) -> str:
        gamma, c = (format_enclosure(get_ball(value)) for value in (self.gamma, self.c))
        return f"<RunConstants: gamma {gamma}, c {c}>"

    def build_step_table(self) -> Table:
        return Table(("n", "gamma", "c"), [[n, *map(get_ball, step)] for n, step in enumerate(self.steps)])

    def render_blocks(self) -> Iterator[str | Table]:
        table = self.build_step_table()
        yield Table(table.headings, [*table.rows, ["run", get_ball(self.gamma), get_ball(self.c)]]).truncate_rows(20)


def summarize_run_constants(constants: RunConstants) -> str:
    """Clauses on the error and the range condition."""
    clauses = []
    if constants.error_decreases is Verdict.PROVED:
        clauses.append("the error falls at every step")
    elif constants.error_decreases is Verdict.REFUTED:
        index = [step.error_decreases for step in constants.steps].index(Verdict.REFUTED)
        clauses.append(f"the error does not fall at step {index}")
    elif constants.error_decreases is Verdict.UNDECIDED:
        clauses.append("the error is not proved to fall at every step")
    if (gamma := constants.proved_gamma) is not None:
        clauses.append(f"the range condition holds with gamma = {round_outward(gamma, 40)[0]}")
    elif (violation := constants.first_range_violation) is not None:
        clauses.append(f"the range condition fails at index {violation} for every gamma")
    else:
        clauses.append("the range condition is undecided")
    return "; ".join(clauses)

"""The tables of a report, by the names of their files."""

from flint import arb, fmpq

from certlm.certificate.problem_printer import format_named_constant
from certlm.core.arithmetic.precision import use_precision
from certlm.core.graph.node import Node
from certlm.core.hypotheses.constants import evaluate_positive_constant
from certlm.core.problem.compiled import INPUT_PRECISION
from certlm.reports.report_data import SWEEP_DISCLAIMER, ReportData, classify_point_bound
from certlm.results.table import Cell, Table
from certlm.sweeps.result import Sweep
from certlm_lemmas import Check, Verdict
from certlm_lemmas.numbers import to_ball

_BOUND_LABELS = {Verdict.PROVED: "guaranteed", Verdict.CONDITIONAL: "conditional"}


def build_tables(data: ReportData | Sweep) -> dict[str, Table]:
    if isinstance(data, Sweep):
        items = {"name": data.name, "title": data.title, "points": data.statement, "source": SWEEP_DISCLAIMER}
        return {"summary": Table(("item", "value"), list(items.items())), "sweep": build_sweep_table(data)}
    tables = {"summary": _build_summary_table(data), "constants": build_constant_table(data)}
    tables["steps"] = data.run.build_step_table()
    if (formula_table := build_formula_table(data)).rows:
        tables["formula"] = formula_table
    if data.errors:
        tables["errors"] = Table(("n", "error"), list(enumerate(data.errors, data.run.first_index)))
    if data.verification is not None:
        tables["hypotheses"] = data.verification.build_hypothesis_table()
        tables["lemmas"] = data.verification.build_lemma_table()
        if data.errors and data.verification.run_constants.steps:
            tables["run-constants"] = data.verification.run_constants.build_step_table()
    if data.checks:
        tables["margins"] = _build_margin_table(data)
    if not data.partial:
        first = data.run.instance.x_space.first_index
        tables["reconstruction"] = Table(("entry", "x"), list(enumerate(data.run.x.balls, first)))
    return tables


def _build_summary_table(data: ReportData) -> Table:
    run = data.run
    items: dict[str, Cell] = {"name": run.instance.name, "title": run.instance.title}
    if data.audit is not None:
        items["audit"] = data.audit.statement
    items |= {"run": run.statement, "about": run.scope}
    if not data.partial:
        items |= {"status": run.status, "index": run.index}
    if data.verification is not None:
        items["theory"] = data.verification.verdict
    return Table(("item", "value"), list(items.items()))


def build_formula_table(data: ReportData) -> Table:
    """The user's own statement of F. The constants of an unchecked formula are omitted, as they may be undefined."""
    instance, is_checked = data.run.instance, data.source_check.is_checked
    definitions: list[tuple[str, str]] = []
    if (source := instance.source) is not None:
        definitions.append(("F(x)", source.formula or f"the Python function {source.function_name}"))
        if len(source.x0_shape) > 1:
            definitions.append(("x", f"{' by '.join(map(str, source.x0_shape))} unknowns, in C order"))
        definitions += [("domain", inequality) for inequality in source.domain]
        definitions += [(constant.name, format_named_constant(constant)) for constant in source.constants if is_checked]
    status = "checked" if is_checked else "unchecked"
    return Table(("symbol", "definition", "status"), [[*pair, status] for pair in definitions])


def _evaluate_constant(node: Node) -> arb | fmpq:
    value = evaluate_positive_constant(node, exact=True)
    return value if isinstance(value, fmpq) else to_ball(value)


def build_constant_table(data: ReportData) -> Table:
    with use_precision(INPUT_PRECISION):
        sigma, tau, delta = (_evaluate_constant(getattr(data.run.instance, name)) for name in ("sigma", "tau", "delta"))
        rows: list[list[Cell]] = [["sigma", sigma, "given"], ["tau", tau, "given"], ["delta", delta, "given"]]
        rows.append(["tau delta", tau * delta, "the run stops at a residual of at most this"])
    if data.verification is not None:
        hypotheses = data.verification.hypotheses
        for name, key in (("radius", "domain"), ("M", "derivative_bound"), ("c", "cone")):
            rows.append([name, getattr(hypotheses, name), f"{key} is {hypotheses.findings[key].verdict}"])
        rows.append(["e0", hypotheses.e0, "an assumed bound on " * hypotheses.e0_is_bound + "|x0 - x_true|"])
        rows.append(["c_limit", hypotheses.c_limit, "the theorem needs c below this"])
        for name, extremum in (("gamma", "minimum"), ("c", "maximum"), ("M", "maximum")):
            value = getattr(data.verification.run_constant_balls, name)
            rows.append([f"{name}_run", value, f"the {extremum} over the steps of this run"])
        if data.bound_verdict is not None:
            rows.append(["B", data.verification.bound, f"bounds the index: {_BOUND_LABELS[data.bound_verdict]}"])
    return Table(("constant", "enclosure", "note"), [row for row in rows if row[1] is not None])


def _build_margin_table(data: ReportData) -> Table:
    def build_rows(index: int, check: Check) -> list[list[Cell]]:
        start: list[Cell] = [index, check.lemma, check.premises_verdict]
        return [[*start, link.name, link.verdict, link.margin] for link in check.conclusions]

    return Table(
        ("n", "lemma", "premises", "conclusion", "verdict", "margin"),
        [row for index, checks in data.checks.items() for check in checks.values() for row in build_rows(index, check)],
    )


def build_sweep_table(sweep: Sweep) -> Table:
    """Adds a column with the verdict of B, since a row may be read without the surrounding text."""
    table = sweep.build_table()
    column = len(table.headings) - 1 - list(table.headings)[::-1].index("bound B")
    rows: list[list[Cell]] = []
    for row, point in zip(table.rows, sweep.points, strict=True):
        verdict = classify_point_bound(point)
        bound_cells = (row[column], _BOUND_LABELS[verdict]) if verdict else (None, None)
        rows.append([*row[:column], *bound_cells, *row[column + 1 :]])
    return Table([*table.headings[: column + 1], "B is", *table.headings[column + 1 :]], rows)

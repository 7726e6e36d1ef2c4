"""One HTML page that needs no other file, no network and no script. The templates escape all text."""

from base64 import b64encode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from certlm import __version__
from certlm.certificate.problem_printer import ProblemDescription
from certlm.core.verdicts.lemma_checks import LEMMAS
from certlm.reports.plots.axes import Plot, render_image
from certlm.reports.report_data import SWEEP_DISCLAIMER, ReportData
from certlm.reports.step_rows import build_step_rows
from certlm.reports.tables import build_constant_table, build_formula_table, build_sweep_table
from certlm.results.table import Table, format_cell, render_check
from certlm.sweeps.result import Sweep
from certlm_lemmas import Verdict

_MAX_ROWS, _MAX_COLUMN_INCHES = 400, 6


def render_html(data: ReportData | Sweep, plots: dict[str, Plot], all_steps: bool) -> str:
    environment = Environment(loader=PackageLoader("certlm.reports"), autoescape=True, undefined=StrictUndefined)
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.filters["text"] = format_cell
    environment.tests["verdict"] = lambda cell: isinstance(cell, Verdict)
    environment.globals["max_rows"] = _MAX_ROWS
    images = [_encode_image(name, figure, caption) for name, (figure, caption) in plots.items() if figure is not None]
    absent = [caption for figure, caption in plots.values() if figure is None]
    context = _build_sweep_context(data) if isinstance(data, Sweep) else _build_run_context(data, all_steps)
    template = environment.get_template("sweep.html" if isinstance(data, Sweep) else "run.html")
    return template.render(context, plots=images, absent=absent, version=__version__)


def _encode_image(name: str, figure: Figure, caption: str) -> dict[str, Any]:
    svg = b64encode(render_image(figure, "svg")).decode()
    is_wide = figure.get_figwidth() > _MAX_COLUMN_INCHES
    return {"name": name, "svg": svg, "title": figure.get_label(), "caption": caption, "is_wide": is_wide}


def _build_sweep_context(sweep: Sweep) -> dict[str, Any]:
    return {
        "title": sweep.title or sweep.name,
        "sweep": sweep,
        "disclaimer": SWEEP_DISCLAIMER,
        "points": build_sweep_table(sweep),
        "notes": list(sweep.render_notes()),
        "stopped": sum(point.status == "discrepancy" for point in sweep.points),
    }


def _build_run_context(data: ReportData, all_steps: bool) -> dict[str, Any]:
    run, theory = data.run, data.verification
    problem = ProblemDescription(run.instance)
    return {
        "title": run.instance.title or run.instance.name,
        "data": data,
        "run": run,
        "theory": theory,
        "audit": data.audit,
        "formula": build_formula_table(data).drop_columns("status"),
        "problem": Table(("part", "definition"), list(problem.parts.items())),
        "definitions": Table(("name", "definition"), list(problem.definitions.items())),
        "constants": build_constant_table(data),
        "run_check": [] if theory is None else render_check(theory.run_check),
        "lemmas": LEMMAS,
        "rows": list(build_step_rows(data, all_steps)),
        "entries": run.build_state_table(range(len(run.x.balls))[:20]),
    }

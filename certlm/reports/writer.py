"""report and figures. Matplotlib and Jinja2 are an extra, so their importers are lazy."""

import os
from collections.abc import Iterable
from pathlib import Path

lazy from matplotlib.figure import Figure

from certlm.errors import InputError
from certlm.files.outputs import check_output, check_output_directory, write_output
from certlm.files.paths import prefix_errors
from certlm.optional_dependencies import import_extra
from certlm.reports.formats.csv import render_csv
from certlm.reports.formats.latex import render_latex
from certlm.reports.report_data import Source, create_report_data, load_result
from certlm.reports.signatures import get_report_format, list_plot_files, list_table_files
from certlm.reports.tables import build_tables
from certlm.sweeps.result import Sweep
from certlm.sweeps.sweep_file import is_sweep_file
lazy from certlm.reports.formats.html import render_html
lazy from certlm.reports.plots import create_plots
lazy from certlm.reports.plots.axes import render_image

type OptionalPath = str | Path | None


def figures(result: Source) -> dict[str, Figure]:
    """The plots of a report, by name. A plot with nothing to show is left out. pyplot does not know of them."""
    import_extra("matplotlib", "report")
    plots = create_plots(create_report_data(load_result(result)))
    return {name: plot.figure for name, plot in plots.items() if plot.figure}


def report(
    result: Source,
    path: OptionalPath = None,
    *,
    plots: OptionalPath = None,
    tables: OptionalPath = None,
    all_steps: bool = False,
) -> list[Path]:
    """Write an HTML page to `path`, PDF and PNG files into `plots`, and CSV and LaTeX files into `tables`.

    `result` comes from solve, verify, audit or sweep, or is the path of a sweep file or of a certificate, which is
    audited first. `all_steps` gives the links of every step of a long run. Returns the files written.
    """
    check_request(result, path, plots, tables)
    return write_files(render_files(result, path, plots, tables, all_steps))


def check_request(source: Source, path: OptionalPath, plots: OptionalPath, tables: OptionalPath) -> None:
    """Validate the output paths and the optional dependencies before the audit runs."""
    destinations = [entry for entry in (path, plots, tables) if entry is not None]
    if not destinations or not all(isinstance(entry, str | Path) and entry != "" for entry in destinations):
        raise InputError("a report needs a path for its page, or a directory for its plots or tables")
    directories = [Path(directory) for directory in (plots, tables) if directory is not None]
    for directory in directories:
        with prefix_errors(directory):
            check_output_directory(directory, may_create=True)
    if path is not None:
        with prefix_errors(path):
            target = Path(os.path.realpath(path))
            if target.suffix.lower() not in (".html", ".htm"):
                raise InputError("the name of a page must end in .html")
            if target.parent not in (directory.resolve() for directory in directories):
                check_output_directory(target.parent)
        import_extra("jinja2", "report")
    if path is not None or plots is not None:
        import_extra("matplotlib", "report")
    is_sweep = is_sweep_file(source) if isinstance(source, str | Path) else isinstance(source, Sweep)
    outputs = [] if path is None else [Path(path)]
    for destination, names in ((plots, list_plot_files(is_sweep)), (tables, list_table_files(is_sweep))):
        if destination is not None:
            outputs += [Path(destination, name) for name in names]
    _check_existing_outputs(outputs)


def _check_existing_outputs(paths: Iterable[Path]) -> None:
    for path in filter(os.path.lexists, paths):
        check_output(path, get_report_format(path))


def render_files(
    result: Source, path: OptionalPath, plots: OptionalPath, tables: OptionalPath, all_steps: bool
) -> dict[Path, bytes]:
    data, files = create_report_data(load_result(result)), {}
    if path is not None or plots is not None:
        plots_by_name = create_plots(data)
        if path is not None:
            files[Path(path)] = render_html(data, plots_by_name, all_steps).encode()
        for name, (figure, _) in plots_by_name.items():
            if plots is not None and figure is not None:
                files |= {Path(plots, f"{name}.{suffix}"): render_image(figure, suffix) for suffix in ("pdf", "png")}
    if tables is not None:
        for name, table in build_tables(data).items():
            files[Path(tables, f"{name}.csv")] = render_csv(table).encode()
            files[Path(tables, f"{name}.tex")] = render_latex(table).encode()
    return files


def write_files(files: dict[Path, bytes]) -> list[Path]:
    """Nothing is written if the output policy rejects one of `files`."""
    _check_existing_outputs(files)
    for path, data in files.items():
        with prefix_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        write_output(path, data, get_report_format(path))
    return list(files)

"""The plots of a report. They draw midpoints, so they illustrate what the tables prove."""

from certlm.reports.plots.axes import Plot
from certlm.reports.plots.run import create_run_plots
from certlm.reports.plots.sweep import create_sweep_plots
from certlm.reports.report_data import ReportData
from certlm.sweeps.result import Sweep


def create_plots(data: ReportData | Sweep) -> dict[str, Plot]:
    return create_sweep_plots(data) if isinstance(data, Sweep) else create_run_plots(data)

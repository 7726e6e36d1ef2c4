import argparse
from pathlib import Path

from certlm.certificate.audit import Audit
from certlm.cli.exit_codes import ExitCode, get_verdict_exit_code
from certlm.cli.output import print_result
from certlm.cli.progress import ProgressLine
from certlm.reports.formats.json import serialize_report
from certlm.reports.report_data import load_result
from certlm.reports.writer import check_request, render_files, write_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="a certificate, which is audited first, or a sweep file")
    parser.add_argument("--out", "-o", metavar="PAGE.html", help="the page (default without a directory: NAME.html)")
    parser.add_argument("--plots", metavar="DIR", help="write the plots there, as PDF and PNG")
    parser.add_argument("--tables", metavar="DIR", help="write the tables there, as CSV and LaTeX")
    parser.add_argument("--all-steps", action="store_true", help="give the links of every step, however long the run")


def run_command(arguments: argparse.Namespace) -> ExitCode:
    """The exit code judges the certificate, not its run: a true report of a failure is a success."""
    out, plots, tables = arguments.out, arguments.plots, arguments.tables
    if out is None and plots is None and tables is None:
        out = f"{Path(arguments.file).stem or 'report'}.html"
    check_request(arguments.file, out, plots, tables)
    with ProgressLine() as line:
        result = load_result(arguments.file, line.create_step_callback("audit"))
    files = list(map(str, write_files(render_files(result, out, plots, tables, arguments.all_steps))))
    verdict = result.verdict if isinstance(result, Audit) else None
    summary = f"Audit: {verdict}. {result.statement}" if verdict else result.statement
    lines = [summary, *(f"Wrote {name}" for name in files)]
    print_result(arguments, lines, lambda _: serialize_report(verdict, result.statement, files))
    return ExitCode.SUCCESS if verdict is None else get_verdict_exit_code(verdict)

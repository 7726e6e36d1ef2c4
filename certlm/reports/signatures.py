"""The signatures by which certlm recognizes its own reports. A change to a writer must keep its signature matching."""

from pathlib import Path

from certlm.files.outputs import OutputFormat

JUNIT_FORMAT = OutputFormat("a JUnit report", rb'<\?xml [^>]*>\s*<testsuites [^>]*>\s*<testsuite name="certlm\.')
MARKDOWN_FORMAT = OutputFormat("a Markdown summary", rb"## certlm (verify|regress)\\?: ")
PAGE_FORMAT = OutputFormat("a report page", r"<!DOCTYPE html>\s*(<[^>]*>\s*)+?<title>[^<]* · certlm report<".encode())

PLOT_CREATOR = "certlm report"
_PLOT_FORMATS = {
    # The second line is specific to Matplotlib. It excludes a document that embeds a plot with its metadata.
    ".pdf": OutputFormat("a plot", rb"(?s)%%PDF-1\.\d\n%%\xac\xdc \xab\xba\n.*/Creator \(%s\)" % PLOT_CREATOR.encode()),
    ".png": OutputFormat("a plot", rb"(?s)\x89PNG.{,200}tEXtSoftware\x00%s" % PLOT_CREATOR.encode()),
}
_RUN_PLOTS = (
    *("reconstruction", "data-fit", "residual", "error", "run-constants"),
    *("alpha", "fejer-margin", "widths", "stopping-index"),
)
_SWEEP_PLOTS = ("stopping-index", "index", "error")

# A marker line would break CSV readers, so a table is recognized by its header row. In these regular expressions,
# "," stands for the column separator and ";" for the end of the header row.
_TABLE_HEADERS = {
    "summary": "item,value;name,",
    "formula": "symbol,definition,status;",
    "errors": "n,error( lower,error upper)?;",
    "run-constants": "n,gamma( lower,gamma upper)?,c( lower,c upper)?;",
    "constants": "constant,enclosure( lower,enclosure upper)?,note;",
    "steps": "n,residual( lower,residual upper)?,alpha( lower,alpha upper)?,step length",
    "hypotheses": "hypothesis,verdict,why;",
    "lemmas": "lemma,premises,conclusion,smallest margin",
    "margins": "n,lemma,premises,conclusion,verdict,margin",
    "reconstruction": "entry,x( lower,x upper)?;",
    "sweep": "(.*,)?sigma,tau,seed,delta,status,index,bound B",
}
_SWEEP_TABLES = ("summary", "sweep")


def get_report_format(path: Path) -> OutputFormat:
    """`path` is a plot or a table if its suffix says so, and otherwise the page."""
    if path.suffix == ".csv" and (header := _TABLE_HEADERS.get(path.stem)):
        return OutputFormat("a table", ('"' + header.replace(",", '","?').replace(";", r'"\r?\n"?')).encode())
    if path.suffix == ".tex" and (header := _TABLE_HEADERS.get(path.stem)):
        rows = header.replace(",", " & ").replace(";", r" \\\\\s+\\hline(\\endhead)?\s+")
        return OutputFormat("a table", (r"\\begin\{(tabular|longtable)\}.*\s+\\hline\s+" + rows).encode())
    return _PLOT_FORMATS.get(path.suffix, PAGE_FORMAT)


def list_plot_files(is_sweep: bool) -> list[str]:
    """All the file names that `plots` can receive."""
    return [name + suffix for name in (_SWEEP_PLOTS if is_sweep else _RUN_PLOTS) for suffix in _PLOT_FORMATS]


def list_table_files(is_sweep: bool) -> list[str]:
    """All the file names that `tables` can receive."""
    names = _SWEEP_TABLES if is_sweep else [name for name in _TABLE_HEADERS if name != "sweep"]
    return [name + suffix for name in names for suffix in (".csv", ".tex")]

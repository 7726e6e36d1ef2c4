"""The command line. It parses the arguments, and maps exceptions to exit codes."""

import argparse
import importlib
import io
import json
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from typing import NoReturn

from certlm import __version__
from certlm.cli.exit_codes import ExitCode
from certlm.errors import InputError

# Lazy, so that `main` handles a SIGINT or an ImportError while FLINT and NumPy load.
lazy from certlm.results.table import escape_control_characters

COMMANDS = {
    "solve": "prove the run: its status, stopping index and enclosures",
    "verify": "prove the run, the hypotheses and the five lemmas; with no file, on the built-in catalogue",
    "audit": "prove a certificate again, or one step of it; or judge the iterates of another program",
    "sweep": "verify on a grid of delta, sigma, tau, seeds and constants, in parallel",
    "report": "make an HTML page, plots and tables from a certificate or a sweep",
    "regress": "compare the bounds with a stored baseline; with no file, on the built-in catalogue",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def _create_parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    parser = _Parser(prog="certlm", description="Certified regularizing Levenberg-Marquardt runs.")
    parser.add_argument("--version", action="version", version=f"certlm {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, description in COMMANDS.items():
        command = commands.add_parser(name, help=description, description=description, allow_abbrev=False)
        if name in argv[:1]:  # only the command in use pays for its imports
            module = importlib.import_module(f"certlm.cli.commands.{name}")
            module.add_arguments(command)
            command.add_argument("--json", action="store_true", help="print JSON instead of tables")
            command.add_argument("--verbose", "-v", action="store_true", help="print every link and every row")
            command.set_defaults(run=module.run_command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Every exception maps to an exit code, because Python's own code for an uncaught one, 1, means refuted here."""
    argv = sys.argv[1:] if argv is None else argv
    try:
        return _run_command(argv)
    except BrokenPipeError:
        return ExitCode.BROKEN_PIPE
    except (Exception, KeyboardInterrupt) as error:
        code, message = _classify_error(error)
        if code is ExitCode.INTERNAL_ERROR and sys.flags.dev_mode:
            sys.excepthook(type(error), error, error.__traceback__)
        if "--json" in argv and code is not ExitCode.INTERRUPTED:
            with suppress(OSError):
                print(json.dumps({"error": message}))
        with suppress(OSError):
            printable_message = message if message.isprintable() else escape_control_characters(message)
            print(f"certlm: {printable_message}", file=sys.stderr)
        return code
    finally:
        _discard_unwritable_output()


def _run_command(argv: Sequence[str]) -> int:
    # Python sets a standard stream to None if its file descriptor is closed at startup.
    if sys.stderr is None:
        sys.stderr = io.StringIO()
    if sys.stdout is None:
        raise InputError(f"standard output is closed; to discard the result, redirect it to {os.devnull}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = _create_parser(argv).parse_args(argv)
    finally:
        sys.stdout.flush()  # --help and --version print, then raise SystemExit
    arguments.stdout = sys.stdout
    with redirect_stdout(sys.stderr):  # a user's model may print whenever it is traced
        code: int = arguments.run(arguments)
    sys.stdout.flush()
    return code


def _classify_error(error: BaseException) -> tuple[ExitCode, str]:
    """Return the exit code and the message for an exception that ended a command."""
    # An extension module that is interrupted while it loads raises ImportError from the KeyboardInterrupt.
    if any(isinstance(cause, KeyboardInterrupt) for cause in (error, error.__cause__, error.__context__)):
        return ExitCode.INTERRUPTED, "interrupted"
    if isinstance(error, MemoryError):
        return ExitCode.INPUT_OUTPUT_ERROR, str(error) or "the problem does not fit in memory"
    if isinstance(error, InputError | OSError):
        return ExitCode.INPUT_OUTPUT_ERROR, str(error)
    if isinstance(error, UnicodeEncodeError):
        message = f"{error.object!a:.200} cannot be encoded as {error.encoding}; use UTF-8 names and set PYTHONUTF8=1"
        return ExitCode.INPUT_OUTPUT_ERROR, message
    return ExitCode.INTERNAL_ERROR, f"internal error: {error!a:.500}; set PYTHONDEVMODE=1 to print the stack trace"


def _discard_unwritable_output() -> None:
    """If its final flush of a standard stream fails, Python prints an error and replaces the exit code with 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

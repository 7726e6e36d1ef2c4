"""The entry point of the `certlm` command and of `python -m certlm`."""

import sys

lazy from certlm.cli.exit_codes import ExitCode
lazy from certlm.cli.main import main


def run_command_line() -> int:
    """Handles a SIGINT that arrives while `certlm.cli.main` is imported, before its own handlers exist."""
    try:
        return main()
    except KeyboardInterrupt:
        print("certlm: interrupted", file=sys.stderr)
        return ExitCode.INTERRUPTED


if __name__ == "__main__":
    raise SystemExit(run_command_line())

"""The command line. `app` declares it, and imports the work of a command only to run it."""

import signal
import sys


def main() -> None:
    """Run the ``bayesnb`` program."""
    # Leaving by an exception lets half-written files be cleared away.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    try:
        from bayesnb.cli.app import app

        app(prog_name="bayesnb")
    except KeyboardInterrupt:
        sys.exit(130)

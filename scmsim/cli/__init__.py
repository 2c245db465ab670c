"""The command line. Each command imports what it needs when it runs, so that --help is instant."""

import atexit
import gc
import io
import sys

from scmsim.cli.app import app
from scmsim.errors import ScmsimError


def main() -> None:
    # Imports make many lasting objects, which the collector would visit again and again.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Redirected on Windows they would be cp1252, which lacks ≤ and many letters of users' labels.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(
                encoding=None if stream.isatty() else "utf-8", errors="backslashreplace"
            )
    try:
        app()
    except ScmsimError as mistake:
        print(f"Error: {mistake}", file=sys.stderr)
        sys.exit(2)

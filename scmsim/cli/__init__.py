"""The command line. Each command imports what it needs when it runs, so that --help is instant."""

import sys

from scmsim.cli.app import app
from scmsim.errors import ScmsimError


def main() -> None:
    try:
        app()
    except ScmsimError as mistake:
        print(f"Error: {mistake}", file=sys.stderr)
        sys.exit(2)

"""The `fedmat` command."""

import os
import signal
import sys

from . import _native


def main() -> int:
    """Runs the command in `sys.argv`, and returns its exit code."""
    # The command deals with Ctrl-C itself, as the Rust binary does.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Mesa's layer for choosing an adapter prints errors on a machine with no display, and we choose our own.
    os.environ.setdefault("NODEVICE_SELECT", "1")
    return _native.command(sys.argv)


if __name__ == "__main__":
    sys.exit(main())

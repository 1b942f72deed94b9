"""The command line: arguments, messages and exit codes."""

import atexit
import gc
import logging
import os
import signal
import sys
from typing import Any


def __getattr__(name: str) -> Any:
    # Not imported above, so that `main` is ready for Ctrl-C before anything takes time.
    if name == "gmnbio":
        from gmnbio.cli.commands import gmnbio

        return gmnbio
    raise AttributeError(f"module 'gmnbio.cli' has no attribute {name!r}")


def main() -> None:
    """Set up the process, then run the command."""
    pressed = []

    def interrupt(*_: object) -> None:
        pressed.append(True)
        raise SystemExit(128 + signal.SIGINT)

    # Unwinding, unlike the default action, removes half-written files.
    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # torch, BLAS and Arrow follow OMP_NUM_THREADS by themselves; numba reads only its own variable.
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        os.environ.setdefault("NUMBA_NUM_THREADS", limit)
    # torch's threads would spin while they wait, which beside one other busy process triples a fit's time.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Importing the libraries makes a million lasting objects. Python would sweep them again and again as
    # they come, and once more at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    logging.basicConfig(format="%(message)s")
    # Other libraries' warnings would bury the verdict or the error; --verbose brings them back.
    logging.captureWarnings(True)
    logging.getLogger("py.warnings").setLevel(logging.ERROR)
    try:
        __getattr__("gmnbio")()
    except BaseException:
        # A library that is interrupted while it loads raises an error of its own.
        if not pressed:
            raise
        print("Interrupted.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)

"""The commands `weft` and `lbann` that pip installs. It lies outside the package, which it has no need to load."""

import importlib.util
import os
import signal
import sys
from pathlib import Path


def main() -> None:
    """Becomes the real program, so that signals and MPI's launchers reach it."""
    package = importlib.util.find_spec("weft")
    if package is None or package.origin is None:
        sys.exit("error: the Python package weft is missing; install it again")
    if not os.environ.get("WEFT_PYTHON"):
        os.environ["WEFT_PYTHON"] = sys.executable  # For Python readers and metrics.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the program would inherit that.
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(package.origin).parent / "bin" / "weft", sys.argv)

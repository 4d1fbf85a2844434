"""Loads the extension, and with it the libraries that weft shares with the rest of the process."""

import importlib
import os


def _load() -> None:
    # As in the `weft` program: OpenMP's threads spin for milliseconds by default, which stalls steps on shared cores.
    # It reads its variables once, as it is loaded.
    sets_spinning = "OMP_WAIT_POLICY" not in os.environ and "GOMP_SPINCOUNT" not in os.environ
    if sets_spinning:
        os.environ["GOMP_SPINCOUNT"] = "3000"
    try:
        importlib.import_module("weft._native")
    finally:
        if sets_spinning:
            del os.environ["GOMP_SPINCOUNT"]


_load()

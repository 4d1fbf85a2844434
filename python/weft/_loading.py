"""Loads the extension, and with it the libraries that weft shares with the rest of the process."""

import contextlib
import ctypes
import importlib
import importlib.util
import os
from collections.abc import Iterator
from pathlib import Path

from lbann._native import HAS_CUDA

_NVIDIA_LIBRARIES = ("cudart", "nvrtc", "cublasLt", "cudnn", "cufft", "nccl")


def _load_cuda_of_pytorch() -> None:
    """A process gets one copy of each library, and PyTorch cannot be imported beside older ones than its own."""
    wheels = importlib.util.find_spec("nvidia") if HAS_CUDA and importlib.util.find_spec("torch") else None
    for folder in (wheels and wheels.submodule_search_locations) or []:
        for name in _NVIDIA_LIBRARIES:
            for library in sorted(Path(folder).glob(f"*/lib/lib{name}.so.*")):
                with contextlib.suppress(OSError):  # weft then takes the one that it was built with.
                    ctypes.CDLL(str(library))


@contextlib.contextmanager
def _short_spinning() -> Iterator[None]:
    """By default OpenMP's threads spin for milliseconds, which stalls steps on shared cores."""
    is_unset = "OMP_WAIT_POLICY" not in os.environ and "GOMP_SPINCOUNT" not in os.environ
    if is_unset:
        os.environ["GOMP_SPINCOUNT"] = "3000"  # As in the `weft` program.
    try:
        yield
    finally:
        if is_unset:
            del os.environ["GOMP_SPINCOUNT"]


_load_cuda_of_pytorch()
with _short_spinning():
    importlib.import_module("weft._native")

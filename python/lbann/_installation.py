"""What this installation of weft has."""

import importlib.util
from pathlib import Path

from lbann import _native

# LBANN's build options for what weft always has, although it uses few of those libraries.
_FEATURES = {"CNPY", "CUTENSOR", "DETERMINISTIC", "DISTCONV", "EMBEDDED_PYTHON", "FFTW", "NVSHMEM", "ONEDNN"}
_FEATURES |= {"ONEDNN_CPU", "ONNX", "OPENCV", "TBINF", "TENSOR_PERMUTE"}
_FEATURES |= {"CUDA", "CUDNN", "GPU"} if _native.HAS_CUDA else set()


def has_feature(feature: str) -> bool:
    """Whether weft can run what LBANN runs when it is built with this option, such as "OPENCV"."""
    return feature.upper() in _FEATURES


def lbann_exe() -> str:
    """The path of the program `weft`, which takes LBANN's flags."""
    package = importlib.util.find_spec("weft")  # Importing it would load MPI.
    return str(Path(package.origin).parent / "bin" / "weft") if package and package.origin else "weft"

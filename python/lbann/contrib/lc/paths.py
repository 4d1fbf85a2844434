"""Where the applications look for public data sets: in WEFT_DATASETS, laid out as at Livermore Computing.

The argument `system` has no effect.
"""

import os
from pathlib import Path

_LIVERMORE = "/p/vast1/"
_SPLITS = {"train": "train", "training": "train", "val": "val", "validation": "val", "test": "test", "testing": "test"}
_SUBSETS = {1000: "", 10: "_c0-9", 100: "_c0-99", 200: "_c100-299", 300: "_c0-299"}


def _root() -> Path:
    return Path(os.environ.get("WEFT_DATASETS") or f"{_LIVERMORE}lbann/datasets").absolute()


def has_data_sets() -> bool:
    return bool(os.environ.get("WEFT_DATASETS")) or _root().is_dir()


def parallel_file_system_path(system: str | None = None) -> str:
    return _LIVERMORE


def mnist_dir(system: str | None = None) -> str:
    return str(_root() / "mnist")


def cifar10_dir(system: str | None = None) -> str:
    return str(_root() / "cifar10")


def _split(data_set: str) -> str:
    if data_set.lower() not in _SPLITS:
        raise ValueError(f"ImageNet has no data set {data_set!r}; the choices are train, val and test")
    return _SPLITS[data_set.lower()]


def _list_name(data_set: str, num_classes: int) -> str:
    if num_classes not in _SUBSETS:
        raise ValueError(f"ImageNet has no list of {num_classes} classes; the choices are {sorted(_SUBSETS)}")
    return "test" if _split(data_set) == "test" else _split(data_set) + _SUBSETS[num_classes]


def imagenet_dir(system: str | None = None, data_set: str = "training", num_classes: int = 1000) -> str:
    return f"{_root()}/ILSVRC2012/{_split(data_set)}/"


def imagenet_labels(system: str | None = None, data_set: str = "train", num_classes: int = 1000) -> str:
    """A text file with an image and its class on each line."""
    return f"{_root()}/ILSVRC2012/labels/{_list_name(data_set, num_classes)}.txt"


def imagenet_sample_list(system: str | None = None, data_set: str = "train", num_classes: int = 1000) -> str:
    return f"{_root()}/ILSVRC2012/sample_list/{_list_name(data_set, num_classes)}_sample_list.txt"

"""Data sets for the `python_dataset` reader."""

import abc
import hashlib
import os
import pickle
import sys
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from lbann._messages import reader_pb2


class _DataFields:
    """Has an attribute only for each field that is given."""

    sample: Any
    label: Any
    response: Any

    def __init__(
        self, sample: ArrayLike | None = None, label: ArrayLike | None = None, response: ArrayLike | None = None
    ) -> None:
        given = {"sample": sample, "label": label, "response": response}
        vars(self).update({name: value for name, value in given.items() if value is not None})


class Sample(_DataFields):
    """The values of one sample."""


class SampleDims(_DataFields):
    """The dims of each field of a sample."""


class Dataset(abc.ABC):
    """Worker processes load it from a pickle, so its class must be in a module that they can import."""

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def __getitem__(self, index: int) -> Sample: ...

    @abc.abstractmethod
    def get_sample_dims(self) -> SampleDims: ...


class DistConvDataset(Dataset):
    """Returns slab `rank` of each sample, out of `num_io_partitions` along the depth axis, and reports whole dims.

    A label or response of four axes may be such a slab too.
    """

    rank = 0
    num_io_partitions = 1


def construct_python_dataset_reader(
    dataset: Dataset,
    dataset_path: str | os.PathLike[str] | None = None,
    role: str = "train",
    shuffle: bool = True,
    fraction_of_data_to_use: float = 1.0,
    validation_fraction: float = 0.0,
    load_module: bool = True,
    prefetch_factor: int = 1,
) -> Any:
    """Pickles the data set, and returns a `Reader` for it.

    The default file is in the current directory. It is named by its content, so that a later launch cannot change the
    data of a job that is still in the queue. `load_module` tells the workers where the data set's class is defined.
    """
    content = pickle.dumps(dataset)
    file = Path(dataset_path or f"{role}_dataset_{hashlib.sha256(content).hexdigest()[:12]}.pkl").absolute()
    file.write_bytes(content)
    reader = reader_pb2.Reader(name="python_dataset", role=role, shuffle=shuffle)
    reader.fraction_of_data_to_use, reader.validation_fraction = fraction_of_data_to_use, validation_fraction
    reader.python_dataset.dataset_path, reader.python_dataset.prefetch_factor = str(file), prefetch_factor
    module = sys.modules[type(dataset).__module__]
    if load_module and (source := getattr(module, "__file__", None)):
        depth = module.__name__.count(".") + hasattr(module, "__path__")
        reader.python_dataset.module_dir = str(Path(source).absolute().parents[depth])
    return reader

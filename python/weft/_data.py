"""Data in memory, and its dims."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import lbann
from lbann._fields import refuse_unknown
from weft import _native
from weft._arrays import FLOAT32, FLOAT64, Floats, check_class_numbers, check_rows, to_exact_floats, to_floats, to_rows


@dataclasses.dataclass(frozen=True, init=False)
class Dims:
    """The dims of one sample of each data field, without the batch axis. A field that the data lacks is None.

    Args:
        integer_labels: Each label is a class number, from 0 to below the one dim of `labels`. The model sees it as a
            one-hot row.
        has_lengths: The field "lengths" gives each sample's number of steps.
    """

    samples: tuple[int, ...]
    labels: tuple[int, ...] | None
    responses: tuple[int, ...] | None
    integer_labels: bool
    has_lengths: bool

    def __init__(
        self,
        samples: int | Sequence[int],
        labels: int | Sequence[int] | None = None,
        responses: int | Sequence[int] | None = None,
        integer_labels: bool = False,
        has_lengths: bool = False,
    ) -> None:
        for name, given in [("samples", samples), ("labels", labels), ("responses", responses)]:
            dims = None if given is None else tuple(map(operator.index, np.atleast_1d(given)))
            if dims is not None and min(dims, default=0) < 1:
                raise ValueError(f"the dims of {name} must be positive, but are {dims}")
            object.__setattr__(self, name, dims)
        object.__setattr__(self, "integer_labels", bool(integer_labels))
        object.__setattr__(self, "has_lengths", bool(has_lengths))


class Data:
    """Arrays with one row for each sample, for the model's `Input` layers. Every rank needs the same.

    Contiguous arrays of float32 or float64 are read in place, but for class numbers. Others are converted once.

    Args:
        samples: Of shape (N, ...).
        labels: Class numbers of shape (N,), which the model sees as one-hot rows; or those rows.
        responses: The targets of a regression, of shape (N,) or (N, ...).
        lengths: Each sample's number of steps, of shape (N,).
        num_labels: The number of classes. By default the highest class number, plus 1.
        **reader: Fields that every reader has, such as `validation_fraction`, `standardize_features` and
            `standardize_responses`. Training data is shuffled unless `shuffle` is False.
    """

    def __init__(
        self,
        samples: ArrayLike,
        *,
        labels: ArrayLike | None = None,
        responses: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        num_labels: int | None = None,
        **reader: Any,
    ) -> None:
        keywords = ("labels", "responses", "lengths", *lbann.reader_pb2.Reader.DESCRIPTOR.fields_by_name)
        refuse_unknown("Data", reader, keywords)
        self.samples = to_exact_floats(to_rows(samples, "samples"), "samples")
        if self.samples.size == 0:
            raise ValueError(f"samples is empty: its shape is {self.samples.shape}")
        self.labels = None if labels is None else self._take_labels(labels, num_labels)
        self.responses = None if responses is None else to_exact_floats(to_rows(responses, "responses"), "responses")
        self.lengths = None if lengths is None else to_floats(to_rows(lengths, "lengths"), FLOAT32, "lengths")
        self.num_labels = num_labels
        self.reader = reader
        if num_labels is not None and self.labels is None:
            raise ValueError("num_labels is given, but no labels")
        for name, array in [("labels", self.labels), ("responses", self.responses), ("lengths", self.lengths)]:
            if array is not None:
                check_rows(array, len(self), (1,) if name == "lengths" else _row_dims(array), name)

    @staticmethod
    def _take_labels(labels: ArrayLike, num_labels: int | None) -> Floats:
        array = to_rows(labels, "labels")
        if num_labels is not None and array.shape[1:] not in [(), (1,), (num_labels,)]:
            raise ValueError(f"num_labels is {num_labels}, but labels has the shape {array.shape}")
        if num_labels is not None and num_labels > 1 and array.shape[1:] == (1,):
            array = array[:, 0]
        if array.ndim == 1:
            check_class_numbers(array, num_labels)
        is_wide = array.ndim > 1 and array.dtype == FLOAT64
        return to_floats(array, FLOAT64 if is_wide else FLOAT32, "labels")

    def __len__(self) -> int:
        return len(self.samples)

    def __repr__(self) -> str:
        return f"<weft.Data of {len(self)} samples, {self.dims}>"

    @property
    def dims(self) -> Dims:
        """Those of one sample."""
        labels = None if self.labels is None else _row_dims(self.labels)
        integer_labels = False
        if self.labels is not None and self.labels.ndim == 1:
            labels, integer_labels = (self.num_labels or int(self.labels.max()) + 1,), True
        responses = None if self.responses is None else _row_dims(self.responses)
        return Dims(_row_dims(self.samples), labels, responses, integer_labels, self.lengths is not None)


def _row_dims(array: Floats) -> tuple[int, ...]:
    return array.shape[1:] or (1,)


def dims_of(data: Data | Dims) -> Dims:
    if not isinstance(data, Data | Dims):
        raise TypeError(f"the data must be a weft.Data or weft.Dims, but is {type(data).__name__}")
    return data.dims if isinstance(data, Data) else data


def to_native_dims(dims: Dims) -> _native.DataDims:
    return _native.DataDims(dims.samples, dims.labels, dims.responses, dims.integer_labels, dims.has_lengths)


def add_sources(options: _native.RunOptions, sources: dict[str, Data]) -> None:
    """Gives them all the same number of classes, since a small set may lack the last ones."""
    all_dims = {name: data.dims for name, data in sources.items()}
    classes = max((dims.labels for dims in all_dims.values() if dims.integer_labels and dims.labels), default=None)
    for name, data in sources.items():
        dims = all_dims[name]
        if dims.integer_labels and data.num_labels is None:
            dims = dataclasses.replace(dims, labels=classes)
        _native.add_source(options, name, to_native_dims(dims), data.samples, data.labels, data.responses, data.lengths)

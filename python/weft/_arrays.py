"""Turns what users have into contiguous arrays of floats, or says why it cannot."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
FLOAT32: np.dtype[np.floating[Any]] = np.dtype(np.float32)
FLOAT64: np.dtype[np.floating[Any]] = np.dtype(np.float64)


def to_numbers(values: ArrayLike, name: str) -> NDArray[Any]:
    """An array of real numbers of any type and layout."""
    if type(values) is np.ndarray:
        array = values
    elif np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; choose their values with filled()")
    else:
        try:
            array = np.asarray(values)
        except ValueError as error:
            raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if array.dtype.kind not in "biuf":
        kind = type(values).__name__ if array.ndim == 0 else f"an array of {array.dtype}"
        hint = "; number the classes with numpy.unique(labels, return_inverse=True)" if name == "labels" else ""
        hint = hint or ("; join named inputs with weft.join_inputs" if isinstance(values, dict) else "")
        if not hint and array.dtype == object:
            hint = "; if its columns differ in type, use astype(float), or for a table with text Predictor.encode"
        raise TypeError(f"{name} must be an array of real numbers, but is {kind}{hint}")
    return array


def to_rows(values: ArrayLike, name: str) -> NDArray[Any]:
    """Like `to_numbers`, for an array with one row for each sample."""
    array = to_numbers(values, name)
    if array.ndim == 0:
        raise ValueError(f"{name} needs a first axis, with one entry for each sample, but is a single number")
    return array


def to_floats(array: NDArray[Any], dtype: np.dtype[Any], name: str) -> Floats:
    """In row-major order. It is `array` itself if that fits."""
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    floats: Floats = np.array(array, dtype, order="C")
    if array.dtype.kind in "iu" and dtype == FLOAT32 and (rounded := array[floats != array]).size > 0:
        raise ValueError(
            f"{name} has the integer {rounded[0]}, which float32 would round; "
            "if it is no index, allow that with astype('float32')"
        )
    return floats


def to_exact_floats(array: NDArray[Any], name: str) -> Floats:
    """As float32 if that holds every value of the array's type, and otherwise as float64."""
    return to_floats(array, FLOAT32 if np.can_cast(array.dtype, FLOAT32) else FLOAT64, name)


def fits(shape: tuple[int, ...], dims: tuple[int, ...]) -> bool:
    """Accepts rows that are flattened, or that differ only in axes of size 1, since their entries' order is clear."""
    return shape in (dims, (math.prod(dims),)) or _squeezed(shape) == _squeezed(dims)


def resized(dims: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """The dims that rows of another size have. They may lack the axes of size 1. None if their axes do not match."""
    if len(shape) == len(dims):
        return shape
    sizes = iter(shape)
    return tuple(1 if dim == 1 else next(sizes) for dim in dims) if len(shape) == len(_squeezed(dims)) else None


def describe_misfit(array: NDArray[Any], dims: tuple[int, ...], name: str) -> str:
    wanted = "N," + ",".join(f" {dim}" for dim in dims)
    hint = f"; for one sample, pass {name}[None]" if array.shape == dims else ""
    return f"{name} has the shape {array.shape}, but needs ({wanted}){hint}"


def check_rows(array: NDArray[Any], count: int, dims: tuple[int, ...], name: str) -> None:
    if array.shape != (0,) and not fits(array.shape[1:], dims):
        raise ValueError(describe_misfit(array, dims, name))
    if len(array) != count:
        raise ValueError(f"there are {count} samples, but {name} has {len(array)} rows")


def _squeezed(dims: tuple[int, ...]) -> list[int]:
    return [dim for dim in dims if dim != 1]


def to_field(
    values: ArrayLike | None, count: int, dims: tuple[int, ...] | None, name: str, dtype: np.dtype[Any] = FLOAT32
) -> Floats | None:
    """The rows of a mini-batch's field. `dims` is None if the data lacks that field."""
    if values is None and dims is None:
        return None
    if values is None or dims is None:
        raise ValueError(f"{name} is missing" if values is None else f"{name} is given, but the data's dims have none")
    rows = to_rows(values, name)
    check_rows(rows, count, dims, name)
    return to_floats(rows, dtype, name)


def check_class_numbers(labels: NDArray[Any], classes: int | None) -> None:
    """If `classes` is None, there may be any number of them."""
    flat = labels.reshape(-1)
    is_valid = (flat >= 0) & (flat < (classes or math.inf))
    if flat.dtype.kind == "f":
        is_valid &= flat == np.floor(flat)
    if not is_valid.all():
        index = int(is_valid.argmin())
        limit = "" if classes is None else f" to {classes - 1}"
        hint = "; pass the targets of a regression as responses" if flat.dtype.kind == "f" else ""
        raise ValueError(f"labels[{index}] is {flat[index]}, but class numbers are whole numbers from 0{limit}{hint}")

"""The keywords that say where a model runs. They are the C++ `RunOptions`."""

from __future__ import annotations

import difflib
import enum
from collections.abc import Mapping
from typing import Any, Literal, TypedDict, TypeVar

from weft import _native
from weft._data import Data
from weft._ranks import Comm

Choice = TypeVar("Choice", bound=enum.Enum)


class DeviceOptions(TypedDict, total=False):
    """Keywords of `train`, `Session` and `Predictor`.

    Attributes:
        device: "auto" is a GPU if every rank has one, else the CPU. "reference" is slow, and computes in float64.
        gpu: By default the ranks of a node take its GPUs in turn.
        threads: By default `OMP_NUM_THREADS`, or else this rank's share of the cores.
        precision: Of products, convolutions and attention. By default "fp32", or "bf16" to train a model with `amp`.
            "fp64" makes the whole model float64, as its `datatype` does.
        deterministic: On a GPU, picks algorithms by rule instead of by timing, so that a rerun is bit-identical.
        plain_kernels: On a GPU, uses only NVIDIA's basic library calls and weft's simplest kernels.
        kernel_time_limit: On a GPU, the seconds that a kernel may take when it first runs. 0 is no limit.
        memory_limit: The bytes that each rank may use on its device. By default nearly all.
    """

    device: Literal["auto", "cpu", "cuda", "reference"]
    gpu: int | None
    threads: int | None
    precision: Literal["fp64", "fp32", "tf32", "bf16"] | None
    deterministic: bool
    plain_kernels: bool
    kernel_time_limit: float
    memory_limit: int | None


class SessionOptions(DeviceOptions, total=False):
    """Keywords of `train` and `Session`, besides the `DeviceOptions`.

    Attributes:
        comm: The ranks that train together: an mpi4py communicator, "self" for this process alone, or by default
            "world" for all that the launcher has started.
    """

    comm: Comm


class TrainOptions(SessionOptions, total=False):
    """Keywords of `train`, besides the `SessionOptions`.

    Attributes:
        reader_workers: The threads in which each rank reads, or the processes of its Python readers.
        procs_per_trainer: Divides the ranks into trainers of this many, each with a model of its own.
        global_statistics: With several trainers, the log also shows the mean, the extremes and the deviation.
        use_data_store: Keeps samples in memory, which are otherwise read from their files in each pass.
        sources: A reader of the experiment that has one of these names takes its samples from that `Data`.
    """

    reader_workers: int
    procs_per_trainer: int
    global_statistics: bool
    use_data_store: bool
    sources: Mapping[str, Data]


def choose(choices: type[Choice], name: str, keyword: str) -> Choice:
    try:
        return choices[name]
    except KeyError:
        names = ", ".join(repr(choice.name) for choice in choices)
        raise ValueError(f"{keyword} is {name!r}, but must be one of {names}") from None


def overrides_of(options: Mapping[str, Any]) -> list[str]:
    """For the options that are short for a change of the experiment."""
    return ["model.datatype=DOUBLE"] if options.get("precision") == "fp64" else []


def to_native_options(options: Mapping[str, Any], allowed: Any) -> _native.RunOptions:
    """`allowed` is one of the classes above. The caller adds `comm` and `sources`."""
    native = _native.RunOptions()
    for keyword, value in options.items():
        if keyword not in allowed.__optional_keys__:
            close = difflib.get_close_matches(keyword, allowed.__optional_keys__, n=1)
            raise TypeError(f"unexpected keyword {keyword!r}" + (f"; did you mean {close[0]!r}?" if close else ""))
        if value is None or keyword in ("comm", "sources") or (keyword, value) == ("precision", "fp64"):
            continue
        if keyword == "threads" and isinstance(value, int) and value < 1:
            raise ValueError(f"threads is {value}, below 1")
        if keyword == "memory_limit" and isinstance(value, bool | float | str):
            raise TypeError(f"memory_limit is {value!r}, but must be a whole number of bytes, such as 768 * 2**20")
        choices = {"device": _native.Device, "precision": _native.Precision}.get(keyword)
        try:
            setattr(native, keyword, choose(choices, value, keyword) if choices else value)
        except TypeError:
            raise TypeError(f"{keyword} cannot be {value!r}") from None
    return native

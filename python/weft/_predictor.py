"""Using a trained model."""

from __future__ import annotations

import dataclasses
import operator
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

import numpy as np
from lbann._native import Experiment
from numpy.typing import ArrayLike, NDArray

import lbann
from weft import _native
from weft._arrays import (
    FLOAT32,
    FLOAT64,
    Floats,
    check_rows,
    describe_misfit,
    fits,
    resized,
    to_field,
    to_floats,
    to_rows,
)
from weft._data import Data, Dims, dims_of, to_native_dims
from weft._default_names import DefaultNames
from weft._experiments import Model, to_experiment
from weft._inputs import NamedInput, declared_inputs, join_inputs
from weft._options import DeviceOptions, to_native_options
from weft._ranks import Comm, Ranks
from weft._weights import AnyWeights, to_native_weights

if TYPE_CHECKING:
    from typing_extensions import Unpack

Layers: TypeAlias = "lbann.Layer | str | Sequence[lbann.Layer | str]"
Samples: TypeAlias = ArrayLike | Mapping[str, ArrayLike]
_DERIVATIVES = {
    "value": _native.DerivativeKind.none,
    "jacobian": _native.DerivativeKind.jacobian,
    "divergence": _native.DerivativeKind.divergence,
    "laplacian": _native.DerivativeKind.laplacian,
}
_MOST_SIZES_KEPT = 8


class Table(Protocol):
    def __contains__(self, name: str, /) -> bool: ...
    def __getitem__(self, name: str, /) -> Iterable[Any]: ...


@dataclasses.dataclass(frozen=True)
class Block:
    """What one rank holds of each sample: `sample.reshape(block.whole)[block.slices]`."""

    whole: tuple[int, ...]
    slices: tuple[slice, ...]


@dataclasses.dataclass(frozen=True)
class Output:
    """A layer that a `Predictor` computes."""

    layer: str
    dims: tuple[int, ...]
    """Of one sample."""
    names: list[str]
    """Of the classes or responses that its entries stand for, if they have any."""
    is_class_scores: bool
    block: Block
    """What this rank gets of each sample."""


class Predictor:
    """A trained model, compiled for inference. Threads may share one, and then take turns.

    It takes raw samples, and gives responses in their own units: the preprocessing of its weights is part of it.
    Samples of another size, such as a finer grid or a longer series, compile it for that size, if the model can follow.

    Args:
        model: An `lbann.Model`, an `Experiment`, or the path of an experiment file.
        weights: `Weights`, another dict of arrays, or the path of a safetensors file.
        layers: The outputs. By default the layers that the model compares with its labels or responses.
        derivatives: What to give of each layer: any of "value" (the default), and by the raw samples "jacobian",
            "divergence" and "laplacian". Such an output has a name like "u_jacobian".
        dims: By default those that weft has stored with the weights.
        max_batch_size: More samples than this are computed in several batches.
        in_double: Takes samples and gives outputs as float64. By default for a float64 model, and if float32 would
            leave the data with fewer than four digits after standardization, as it does to times.
        comm: The ranks that split the samples and the weights as the experiment says: an mpi4py communicator, or
            "world". All make the same calls, and each gives and gets its own `Block` of every sample.
        **options: See `DeviceOptions`.
    """

    def __init__(
        self,
        model: Model,
        weights: AnyWeights,
        *,
        layers: Layers = (),
        derivatives: str | Sequence[str] = (),
        dims: Dims | Data | None = None,
        max_batch_size: int = 64,
        in_double: bool | None = None,
        comm: Comm = "self",
        **options: Unpack[DeviceOptions],
    ) -> None:
        self._ranks = Ranks(comm)
        with self._ranks.preparing("Predictor"):
            run_options = to_native_options(options, DeviceOptions)
            self._ranks.native.apply_to(run_options)
            self._names = DefaultNames(model)
            stored = self._names.apply(to_native_weights(weights))
            experiment = to_experiment(model, trains=False, options=options)
            prediction = _to_prediction(experiment, stored, layers, derivatives, dims, in_double)
            self._inputs = declared_inputs(experiment)
            self._batch_size = operator.index(max_batch_size)
        self._dtype = FLOAT64 if prediction.in_double else FLOAT32

        def compile_for(weights: _native.WeightsSet, dims: Dims) -> _native.Predictor:
            sized = _to_prediction(experiment, weights, layers, derivatives, dims, prediction.in_double)
            return _native.Predictor(experiment, weights, sized, self._batch_size, run_options)

        self._native = _native.Predictor(experiment, stored, prediction, self._batch_size, run_options)
        self._compile_for, self._weights = compile_for, stored
        self._resized: dict[tuple[int, ...], _native.Predictor] = {}  # The one that was used last comes last.
        self._lock = threading.RLock()
        self._read_dims()

    @property
    def outputs(self) -> list[Output]:
        """The layers that it computes, with their dims at the size that it was made for."""
        return list(self._outputs)

    @property
    def inputs(self) -> list[NamedInput]:
        """Those that the model declares, if any. A dict with an array for each can stand for the samples."""
        return list(self._inputs)

    @property
    def input_block(self) -> Block:
        """What this rank gives of each sample."""
        return _to_block(self._native.input_block())

    def encode(self, table: Table) -> Floats:
        """The raw samples that the csv reader of its training would make of a pandas frame, or a dict of columns."""
        names = self._native.columns()
        if not names:
            raise ValueError("the weights were not trained on a table with a header")
        if absent := [name for name in names if name not in table]:
            raise ValueError(f"the table has no column {absent[0]!r}")
        rows = zip(*(table[name] for name in names), strict=True)
        return np.array([self._native.encode([str(cell) for cell in row]) for row in rows], FLOAT64)

    def predict(self, samples: Samples, *, lengths: ArrayLike | None = None) -> Floats:
        """The only output, as a new array with a row for each of any number of samples."""
        if len(self._outputs) != 1:
            names = ", ".join(output.layer for output in self._outputs)
            raise ValueError(f"there are several outputs ({names}); call predict_all, or choose one with layers=")
        (values,) = self.predict_all(samples, lengths=lengths).values()
        return values

    def predict_all(self, samples: Samples, *, lengths: ArrayLike | None = None) -> dict[str, Floats]:
        """Like `predict`, for every output, by its layer's name."""
        with self._lock:
            with self._ranks.preparing("predict"):
                rows = self._to_rows(samples)
                native = self._native_for(rows)
            results = [np.empty((len(rows), *_own_dims(o.dims, o.block)), self._dtype) for o in native.outputs()]
            for batch, values, steps in self._batches(rows, lengths):
                native.predict(values, steps, [result[batch] for result in results])
            return {output.layer: result for output, result in zip(self._outputs, results, strict=True)}

    def vector_jacobian_product(
        self, samples: Samples, *factors: ArrayLike, lengths: ArrayLike | None = None
    ) -> Floats:
        """The derivative by the samples of the sum of all outputs, each times its `factors`, which have its shape."""
        with self._lock:
            with self._ranks.preparing("vector_jacobian_product"):
                if len(factors) != len(self._outputs):
                    raise ValueError(f"there are {len(self._outputs)} outputs, but {len(factors)} arrays of factors")
                rows, given = self._to_rows(samples), [to_rows(each, "factors") for each in factors]
                native = self._native_for(rows)
                for each, output in zip(given, native.outputs(), strict=True):
                    check_rows(each, len(rows), _own_dims(output.dims, output.block), "factors")
            product = np.empty((len(rows), *_own_dims(native.data().samples, native.input_block())), self._dtype)
            for batch, values, steps in self._batches(rows, lengths):
                with self._ranks.preparing("vector_jacobian_product"):
                    of_batch = [to_floats(each[batch], self._dtype, "factors") for each in given]
                native.vector_jacobian_product(values, steps, of_batch, product[batch])
            return product

    def set_weights(self, weights: AnyWeights) -> None:
        """Takes newer values of the same weights. It compiles again only if they bring other preprocessing."""
        with self._lock:
            with self._ranks.preparing("set_weights"):
                stored = self._names.apply(to_native_weights(weights))
            self._native.set_weights(stored)
            self._weights = _native.WeightsSet(stored.tensors, stored.preprocessing or self._weights.preprocessing)
            self._resized.clear()
            self._read_dims()

    def _to_rows(self, samples: Samples) -> NDArray[Any]:
        return join_inputs(self._inputs, samples) if isinstance(samples, Mapping) else to_rows(samples, "samples")

    def _batches(self, rows: NDArray[Any], lengths: ArrayLike | None) -> Iterator[tuple[slice, Floats, Floats | None]]:
        with self._ranks.preparing(f"a call with {len(rows)} samples"):
            steps = to_field(lengths, len(rows), (1,) if self._has_lengths else None, "lengths")
        for start in range(0, len(rows), self._batch_size):
            batch = slice(start, start + self._batch_size)
            with self._ranks.preparing(f"sample {start}"):
                values = to_floats(rows[batch], self._dtype, "samples")
            yield batch, values, None if steps is None else steps[batch]

    def _native_for(self, rows: NDArray[Any]) -> _native.Predictor:
        # A block does not tell the size of the whole.
        dims = resized(self._sample_dims, rows.shape[1:]) if self._ranks.size == 1 else None
        if dims is None or fits(rows.shape[1:], self._sample_dims) or not self._weights.preprocessing or 0 in dims:
            check_rows(rows, len(rows), self._sample_dims, "samples")
            return self._native
        try:
            native = self._resized.pop(dims, None) or self._compile_for(self._weights, Dims(dims))
        except lbann.Error as error:
            raise ValueError(f"{describe_misfit(rows, self._sample_dims, 'samples')}\n{error}") from None
        self._resized = {**dict(list(self._resized.items())[1 - _MOST_SIZES_KEPT :]), dims: native}
        return native

    def _read_dims(self) -> None:
        data = self._native.data()
        self._sample_dims, self._has_lengths = _own_dims(data.samples, self._native.input_block()), data.has_lengths
        self._outputs = [
            Output(o.layer, tuple(o.dims), o.names, o.is_class_scores, _to_block(o.block))
            for o in self._native.outputs()
        ]


def _to_block(block: _native.Block) -> Block:
    return Block(tuple(block.whole), tuple(slice(at, at + n) for at, n in zip(block.start, block.size, strict=True)))


def _own_dims(dims: Sequence[int], block: _native.Block) -> tuple[int, ...]:
    return tuple(dims if block.size == block.whole else block.size)


def export_onnx(
    model: Model,
    weights: AnyWeights,
    path: str | os.PathLike[str],
    *,
    layers: Layers = (),
    derivatives: str | Sequence[str] = (),
    dims: Dims | Data | None = None,
    in_double: bool | None = None,
    precision: Literal["fp64"] | None = None,
) -> None:
    """Writes what a `Predictor` of the same arguments computes as an ONNX file, whose input is named "samples"."""
    stored = DefaultNames(model).apply(to_native_weights(weights))
    if precision not in (None, "fp64"):
        raise ValueError(f"an ONNX file has the model's own types, or all in 'fp64', but not {precision!r}")
    experiment = to_experiment(model, trains=False, options={"precision": precision})
    if in_double is False and _native.is_float64(experiment):
        raise ValueError("a float64 model is exported in float64; for float32, unset the model's datatype")
    _native.export_onnx(
        experiment, stored, path, _to_prediction(experiment, stored, layers, derivatives, dims, in_double)
    )


def _to_prediction(
    experiment: Experiment,
    weights: _native.WeightsSet,
    layers: Layers,
    derivatives: str | Sequence[str],
    dims: Dims | Data | None,
    in_double: bool | None,
) -> _native.Prediction:
    if dims is None and not weights.preprocessing and not declared_inputs(experiment):
        raise ValueError(
            "the weights lack their preprocessing, which a plain dict does not hold; "
            "pass the weft.Weights that training gave, or for weights from elsewhere, pass dims"
        )
    if isinstance(dims, Data) and (fields := dims.reader.keys() - {"shuffle", "validation_fraction"}):
        raise TypeError(f"only the weights bring preprocessing, so {min(fields)} would have no effect")
    if in_double is None:
        in_double = _native.is_float64(experiment) or _native.needs_doubles(weights.preprocessing)
    listed = layers if isinstance(layers, Sequence) and not isinstance(layers, str) else [layers]
    kinds = [derivatives] if isinstance(derivatives, str) else derivatives
    if unknown := [kind for kind in kinds if kind not in _DERIVATIVES]:
        raise ValueError(f"there is no derivative {unknown[0]!r}; the choices are {', '.join(_DERIVATIVES)}")
    return _native.Prediction(
        [layer if isinstance(layer, str) else layer.name for layer in listed],
        None if dims is None else to_native_dims(dims_of(dims)),
        in_double,
        [_DERIVATIVES[kind] for kind in kinds],
    )

"""Networks from ONNX files."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import lbann
from lbann._messages import layers_pb2, model_pb2
from weft import _native
from weft._inputs import declared_inputs
from weft._weights import from_native_weights


class _ImportedLayer(lbann.Layer):
    def __init__(self, message: Any, **keywords: Any) -> None:
        super().__init__(**keywords)
        self._content = message

    def export_proto(self) -> Any:
        message, kind = super().export_proto(), self._content.WhichOneof("layer_type")
        message.MergeFrom(layers_pb2.Layer(**{kind: getattr(self._content, kind)}))
        return message


class _ImportedWeights(lbann.Weights):
    def __init__(self, message: Any, is_stored: bool) -> None:
        # A run that forgets to load them must not train from scratch in silence.
        initializer = lbann.ConstantInitializer(value=math.nan) if is_stored else None
        optimizer = lbann.NoOptimizer() if message.HasField("optimizer") else None
        super().__init__(initializer, optimizer, message.name, inputs_first=message.inputs_first or None)
        self._content = message

    def export_proto(self) -> Any:
        message = super().export_proto()
        if self.initializer is None:
            message.initializer.CopyFrom(self._content.initializer)
        return message


class ImportedModel:
    """What `import_onnx` gives. Call it to make the network a part of a model of your own.

    Attributes:
        experiment: The network by itself, with no reader, objective or optimizer.
        weights: Its `Weights`.
        inputs: A `NamedInput` for each.
        outputs: The names of their layers.
    """

    def __init__(self, native: _native.ImportedModel, prefix: str) -> None:
        self._native, self._prefix = native, prefix
        self.experiment, self.outputs = native.experiment, native.outputs
        self.weights = from_native_weights(native.weights.tensors, "")
        self.inputs = declared_inputs(self.experiment)
        self._model = model_pb2.Model.FromString(native.model_bytes())
        self._shared = {each.name: _ImportedWeights(each, each.name in self.weights) for each in self._model.weights}
        self._calls = 0

    def __call__(self, layers: Mapping[str, lbann.Layer], **keywords: Any) -> list[lbann.Layer]:
        """Applies the network to a layer for each input. The keywords, such as `freeze`, go to all its layers.

        All calls share the weights, which are NaN until the run loads `weights`.
        """
        if set(layers) != {each.name for each in self.inputs}:
            raise ValueError(f"the network needs {[each.name for each in self.inputs]}, but got {list(layers)}")
        self._calls += 1
        given = (layers[each.name] for each in self.inputs)
        made: dict[str, lbann.Layer] = {}
        for message in self._model.layer:
            # The experiment starts with the samples, their slice if they have parts, and a reshape for each part.
            reads_samples = message.HasField("input") or any(parent not in made for parent in message.parents)
            if reads_samples and not message.HasField("reshape"):
                continue
            made[message.name] = _ImportedLayer(
                message,
                parents=next(given) if reads_samples else [made[name] for name in message.parents],
                weights=[self._shared[name] for name in message.weights],
                name=self._prefix + message.name + (f"#{self._calls}" if self._calls > 1 else ""),
                **keywords,
            )
        return [made[name] for name in self.outputs]

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Writes weights.safetensors, and an experiment.prototext that loads it."""
        self._native.save(directory)


def import_onnx(
    path: str | os.PathLike[str],
    *,
    dims: Mapping[str, int] | None = None,
    outputs: str | Sequence[str] = (),
    prefix: str = "",
) -> ImportedModel:
    """Reads an ONNX model, and warns where the result differs from it.

    Args:
        dims: Sizes for the dims that the file leaves open, other than the batch: by their names, or as "input.axis".
        outputs: Any values of the graph. By default its outputs.
        prefix: Goes before the name of each weights object, so that two networks can be in one model.
    """
    native = _native.ImportedModel(path, dict(dims or {}), [outputs] if isinstance(outputs, str) else outputs, prefix)
    for notice in native.notices:
        warnings.warn(notice, stacklevel=2)
    return ImportedModel(native, prefix)

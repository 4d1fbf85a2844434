"""Values that a run reports."""

from collections.abc import Iterable
from typing import Any

from lbann._messages import model_pb2
from lbann.core.layer import Layer
from lbann.core.part import Part


class BaseMetric(Part):
    name: str

    def _export(self, kind: str, *fields: str) -> Any:
        return self._write(model_pb2.Metric(), {kind: {field: getattr(self, field) for field in ("name", *fields)}})


class Metric(BaseMetric):
    """A layer's one value, averaged over the samples. It is named after the layer by default."""

    def __init__(self, layer: Layer, name: str | None = None, unit: str = "") -> None:
        self.layer, self.name, self.unit = layer, name or layer.name, unit

    def export_proto(self) -> Any:
        return self._export("layer_metric", "layer", "unit")


class PythonMetric(BaseMetric):
    """The number that a function of a Python module returns."""

    def __init__(self, name: str, module: str, module_dir: str, function: str = "evaluate") -> None:
        self.name, self.module, self.module_dir, self.function = name, module, module_dir, function

    def export_proto(self) -> Any:
        return self._export("python_metric", "module", "module_dir", "function")


class ExecutableMetric(BaseMetric):
    """The number that a program prints. It can be exported for LBANN, but weft refuses to run it."""

    def __init__(self, name: str, filename: str, other_args: str | Iterable[str] = "") -> None:
        self.name, self.filename, self.other_args = name, filename, other_args

    def export_proto(self) -> Any:
        return self._export("executable_metric", "filename", "other_args")

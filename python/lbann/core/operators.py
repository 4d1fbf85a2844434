"""Entry-wise operators, and the layers that hold one. `lbann.ops` has a subclass for each."""

from typing import Any, ClassVar

from lbann._messages import datatype_pb2, operators_pb2
from lbann.core.layer import KEYWORDS, Layer, Layers
from lbann.core.part import Configured

_PLACEMENT = ("input_type", "output_type", "device")


class Operator(Configured):
    """An entry-wise function, for the `ops` of an `OperatorLayer`."""

    _parameters: ClassVar[Any]  # The class of its message.

    def __init__(self, *args: Any, **fields: Any) -> None:
        order = ("constant", *_PLACEMENT) if "constant" in self._fields else (*_PLACEMENT, *self._fields)
        if len(args) > len(order):
            raise TypeError(f"{type(self).__name__} takes at most {len(order)} arguments")
        fields = dict(zip(order, args, strict=False), **fields)
        self.input_type = fields.pop("input_type", datatype_pb2.FLOAT)
        self.output_type = fields.pop("output_type", None)
        self.device = fields.pop("device", None)
        self._configure(fields)

    def export_proto(self) -> Any:
        values = {
            "input_datatype": self.input_type,
            "output_datatype": self.input_type if self.output_type is None else self.output_type,
            "device_allocation": self.device.upper() if isinstance(self.device, str) else self.device,
            "parameters": self._write(self._parameters(), self._settings()),
        }
        return self._write(operators_pb2.Operator(), values)


class Selection(Operator):
    """`Select` is given each constant as one keyword, where its message has a flag and a value."""

    def _configure(self, given: Any, other_keywords: Any = ()) -> None:
        fields = dict(given)
        for case in ("if_true", "if_false"):
            if (constant := fields.pop(case, None)) is not None:
                fields |= {f"constant_{case}": True, f"value_{case}": constant}
        super()._configure(fields, ("if_true", "if_false"))


class SingleOperatorLayer(Layer):
    """A layer with one operator, which gets the keywords that are not a layer's."""

    _operator: ClassVar[type[Operator]]
    ops: list[Operator]

    def __init__(self, *args: Layers, **keywords: Any) -> None:
        own = {name: keywords.pop(name) for name in keywords.keys() & KEYWORDS}
        super().__init__(*args, ops=[self._operator(**keywords)], **own)

    def export_proto(self) -> Any:
        for operator in self.ops:
            operator.input_type = operator.output_type = self.datatype or datatype_pb2.DEFAULT_DATATYPE
            operator.device = self.device or None
        return super().export_proto()

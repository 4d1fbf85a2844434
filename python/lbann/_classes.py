"""A class for each layer, optimizer, initializer, callback and enum of the schema. `_stubs` writes their types."""

from typing import Any

from lbann import ops
from lbann._generator import enum_class, message_backed_class
from lbann._schema import FILES, descriptor
from lbann.core.choices import Callback, ImageSelectionStrategy, Initializer, Optimizer
from lbann.core.layer import Layer
from lbann.core.operators import SingleOperatorLayer


def _operator_field(name: str) -> property:
    return property(lambda layer: getattr(layer.ops[0], name), lambda layer, value: setattr(layer.ops[0], name, value))


def _classes() -> dict[str, type]:
    classes = {name: enum_class(enum) for file in FILES.values() for name, enum in file.enum_types_by_name.items()}
    del classes["ShardingStrategy"]  # Scripts know it as a Python enum.
    families: dict[type, Any] = {Layer: descriptor("Layer")}
    families |= {base: base._family.DESCRIPTOR for base in (Callback, ImageSelectionStrategy, Initializer, Optimizer)}
    for base, family in families.items():
        for kind in family.oneofs[0].fields:
            name = kind.message_type.name
            classes[name] = message_backed_class(name, kind.message_type, [base], _kind=kind.name)
    for name, operator in ops.CLASSES.items():
        members: dict[str, Any] = {"__module__": "lbann", "__doc__": operator.__doc__, "_operator": operator}
        members |= {field: _operator_field(field) for field in members["_operator"]._fields}
        # LogSoftmax is a layer in its own right.
        classes.setdefault(name, type(name, (SingleOperatorLayer, classes["OperatorLayer"]), members))
    return classes


CLASSES = _classes()
globals().update(CLASSES)
__all__ = list(CLASSES)

"""Writes the type stubs of the classes that come from the schema, beside their modules. The build runs it."""

import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from lbann import _classes, ops
from lbann._fields import python_type
from lbann._schema import is_repeated
from lbann.core.layer import Layer
from lbann.core.operators import Operator, Selection

_IMPORTS = """\
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, SupportsFloat, SupportsIndex

from lbann.core.choices import Callback, ImageSelectionStrategy, Initializer, Optimizer
from lbann.core.layer import Layer, Layers
from lbann.core.operators import Operator as Operator, Selection, SingleOperatorLayer
from lbann.core.part import Part
from lbann.core.weights import Weights

CLASSES: dict[str, type]
"""
_ANNOTATIONS = {bool: "bool", int: "SupportsIndex", float: "SupportsFloat", str: "str", Message: "Any"}
_LAYER_KEYWORDS = [
    "parents: Layers = ...",
    "children: Layers = ...",
    "weights: Weights | Iterable[Weights] = ...",
    *(f"{name}: str | None = ..." for name in ("name", "device", "data_layout")),
    *(f"{name}: int | None = ..." for name in ("datatype", "grid_tag")),
    "hint_layer: Layer | None = ...",
    "parallel_strategy: Mapping[str, int] | None = ...",
    "freeze: bool | None = ...",
]
_OPERATOR_KEYWORDS = [f"{name}: int | None = ..." for name in ("input_type", "output_type", "device")]


def _annotation(field: FieldDescriptor) -> str:
    one = _ANNOTATIONS[python_type(field)]
    if one == "str":
        return "str | PathLike[str] | Part | Iterable[str | Part] | None"
    return f"{one} | Iterable[{one}] | None" if is_repeated(field) else f"{one} | None"


def _keywords(source: Any) -> list[str]:
    keywords = [f"{field.name}: {_annotation(field)} = ..." for field in source._described.fields]
    constants = ["if_true", "if_false"] if issubclass(source, Selection) else []
    return keywords + [f"{name}: SupportsFloat | None = ..." for name in constants]


def _members(kind: Any) -> list[str]:
    if hasattr(kind, "_enum"):
        return [f"{value.name}: int" for value in kind._enum.values]
    keywords = _keywords(getattr(kind, "_operator", kind))
    if issubclass(kind, Layer):
        parameters = ["*args: Layers", *keywords, *_LAYER_KEYWORDS]
    elif issubclass(kind, Operator):
        parameters = ["*args: Any", *keywords, *_OPERATOR_KEYWORDS]
    else:
        parameters = ["*", *keywords] if keywords else []
    own = vars(kind)
    return [
        repr(kind.__doc__),
        *(_class(member) for member in own.values() if hasattr(member, "_enum")),
        *(f"{name}: Any" for name in getattr(kind, "_operator", kind)._fields),
        f"def __init__({', '.join(['self', *parameters])}) -> None: ...",
    ]


def _class(kind: type) -> str:
    bases = ", ".join(base.__name__ for base in kind.__bases__)
    return f"class {kind.__name__}({bases}):\n" + textwrap.indent("\n".join(_members(kind)), "    ")


def _write(name: str, classes: Iterable[type], ending: str = "") -> None:
    Path(__file__).with_name(name).write_text("\n\n".join([_IMPORTS, *map(_class, classes), ending]), encoding="utf-8")


if __name__ == "__main__":
    _write("_classes.pyi", _classes.CLASSES.values(), f"__all__ = {_classes.__all__}\n")
    _write("ops.pyi", ops.CLASSES.values())

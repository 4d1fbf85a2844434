"""Makes classes from the schema, with its comments as their help."""

import textwrap
from collections.abc import Iterable
from typing import Any

from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor

from lbann._fields import python_type
from lbann._schema import COMMENTS, is_repeated, unwrapped


def enum_class(enum: EnumDescriptor) -> type:
    """Plain integers, which is what scripts compare and store."""
    members: dict[str, Any] = {value.name: value.number for value in enum.values}
    return type(enum.name, (), members | {"__module__": "lbann", "_enum": enum})


def _type_name(field: FieldDescriptor) -> str:
    named = unwrapped(field).message_type or field.enum_type
    name = named.name if named else python_type(field).__name__
    return f"list of {name}" if is_repeated(field) else name


def _help(message: Descriptor) -> str:
    lines = []
    for field in message.fields:
        line = f"{field.name} ({_type_name(field)}) {COMMENTS[field.full_name]}"
        lines.append(textwrap.fill(line, 100, initial_indent=" " * 4, subsequent_indent=" " * 8))
    fields = "\n".join(["Fields:", *lines]) if lines else "It has no fields."
    return f"{textwrap.fill(COMMENTS[message.full_name], 100)}\n\n{fields}"


def message_backed_class(name: str, message: Descriptor, bases: Iterable[type], /, **attributes: Any) -> type:
    """Its fields default to None, unless `attributes` has them."""
    fields = tuple(message.fields_by_name)
    members = dict.fromkeys(fields) | {enum.name: enum_class(enum) for enum in message.enum_types}
    members |= {"__module__": "lbann", "__doc__": _help(message), "_fields": fields, "_described": message}
    return type(name, tuple(bases), members | attributes)

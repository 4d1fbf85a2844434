"""Puts Python's values, as scripts have them, into the fields of messages."""

import difflib
import enum
import functools
import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from lbann._schema import unwrapped
from lbann.util import make_iterable

_REALS = (FieldDescriptor.CPPTYPE_FLOAT, FieldDescriptor.CPPTYPE_DOUBLE)


@functools.cache
def python_type(field: FieldDescriptor) -> type:
    """Of one value. An enum's are integers."""
    kind = unwrapped(field).cpp_type
    others = {field.CPPTYPE_BOOL: bool, field.CPPTYPE_STRING: str, field.CPPTYPE_MESSAGE: Message}
    return float if kind in _REALS else others.get(kind, int)


def refuse_unknown(owner: str, names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean {close[0]}?" if close else f"it takes {', '.join(known) or 'none'}"
            raise ValueError(f"{owner} has no argument {name}; {hint}")


def lasting(value: Any) -> Any:
    """The same values, in a form that can be exported more than once."""
    if isinstance(value, np.flatiter):
        return value.copy()
    if isinstance(value, np.nditer):
        value.reset()
    return list(value) if hasattr(value, "__next__") else value


def _text(value: Any) -> str:
    if isinstance(value, (str, bytes, os.PathLike)):
        return os.fsdecode(value)
    if isinstance(value, Collection):  # The format lists names in one string.
        return " ".join(map(_text, value))
    if isinstance(name := getattr(value, "name", None), str):
        return name
    raise TypeError("it must be text")


def _scalar(field: FieldDescriptor, value: Any) -> Any:
    kind = python_type(field)
    if type(value) is kind:
        return value
    if kind is str:
        return _text(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, str) and field.enum_type:
        return value
    if isinstance(value, (str, bytes)) or (kind is not float and kind(value) != value):
        raise TypeError(f"it takes {({bool: 'True or False', int: 'whole numbers', float: 'numbers'})[kind]}")
    return kind(value)


def _fill(message: Message, value: Any) -> None:
    message.SetInParent()
    if hasattr(value, "export_proto"):
        value = value.export_proto()
    if isinstance(value, Message):
        if message.DESCRIPTOR.full_name == "google.protobuf.Any" and type(value) is not type(message):
            message.Pack(value, deterministic=True)  # type: ignore[attr-defined]
        else:
            message.MergeFrom(value)
    elif isinstance(value, Mapping):
        refuse_unknown(message.DESCRIPTOR.name, value, message.DESCRIPTOR.fields_by_name)
        set_fields(message, value)
    else:
        raise TypeError(f"it takes a {message.DESCRIPTOR.name}, or a dict of its fields")


def _extend(values: Any, field: FieldDescriptor, given: Any) -> None:
    given = lasting(given)
    if field.message_type and field.message_type.GetOptions().map_entry:
        values.update(given)
    elif field.message_type:
        for each in [given] if isinstance(given, Mapping) else make_iterable(given):
            _fill(values.add(), each)
    elif hasattr(given, "__array__"):
        array = np.asarray(given)
        if array.squeeze().ndim > 1:
            raise TypeError(f"its shape is {array.shape}; flatten it in the order that you mean")
        entries = array.ravel().tolist()
        values.extend(entries if field.cpp_type in _REALS else [_scalar(field, each) for each in entries])
    else:
        values.extend([_scalar(field, each) for each in make_iterable(given)])


class FieldError(TypeError):
    """A value that does not suit its field."""

    is_placed = False  # Whether the message begins with the script's line.


def set_fields(message: Any, values: Mapping[str, Any]) -> Any:
    """Leaves out the values that are None, and returns the message."""
    fields = message.DESCRIPTOR.fields_by_name
    for name, value in values.items():
        if value is None:
            continue
        field = fields[name]
        try:
            if field.is_repeated:
                _extend(getattr(message, name), field, value)
            elif field.message_type is None:
                setattr(message, name, _scalar(field, value))
            elif unwrapped(field) is field or isinstance(value, (Mapping, Message)):
                _fill(getattr(message, name), value)
            else:
                getattr(message, name).value = _scalar(field, value)
        except FieldError:
            raise
        except (TypeError, ValueError, OverflowError) as error:
            raise FieldError(f"{name} cannot be {value!r:.80}: {error}") from None
    return message

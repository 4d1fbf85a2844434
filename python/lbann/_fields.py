"""Puts Python's values, as scripts have them, into the fields of messages."""

import difflib
import enum
import functools
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
from google.protobuf import any_pb2
from google.protobuf.descriptor import EnumDescriptor, FieldDescriptor
from google.protobuf.message import Message

from lbann._schema import is_repeated, unwrapped
from lbann.util import make_iterable

_DESCRIPTIONS = {bool: "True or False", int: "whole numbers", float: "numbers"}


def python_type(field: FieldDescriptor) -> type:
    """Of one value. An enum's are integers."""
    kinds = {field.CPPTYPE_BOOL: bool, field.CPPTYPE_STRING: str, field.CPPTYPE_MESSAGE: Message}
    return (kinds | {field.CPPTYPE_FLOAT: float, field.CPPTYPE_DOUBLE: float}).get(unwrapped(field).cpp_type, int)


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


def _scalar(kind: type, members: EnumDescriptor | None, value: Any) -> Any:
    if type(value) is kind or (members and isinstance(value, str)):
        return value
    if kind is str:
        return _text(value)
    if isinstance(value, enum.Enum):
        return value.value
    is_number = hasattr(type(value), "__float__") and not isinstance(value, str)
    if not is_number or (kind is not float and kind(value) != value):
        raise TypeError(f"it takes {f'a member of {members.name}' if members else _DESCRIPTIONS[kind]}")
    return kind(value)


def _entries(given: Any) -> Iterable[Any]:
    if not hasattr(given, "__array__"):
        return make_iterable(lasting(given))
    array = np.asarray(given)
    if array.squeeze().ndim > 1:
        raise TypeError(f"its shape is {array.shape}; flatten it in the order that you mean")
    entries: list[Any] = array.ravel().tolist()
    return entries


def _fill(message: Any, value: Any) -> None:
    message.SetInParent()
    if isinstance(value, type):
        raise TypeError(f"that is a class; write {value.__name__}()")
    if hasattr(value, "export_proto"):
        value = value.export_proto()
    if isinstance(value, Message):
        if isinstance(message, any_pb2.Any) and not isinstance(value, any_pb2.Any):
            message.Pack(value, deterministic=True)
        elif value.DESCRIPTOR is message.DESCRIPTOR:
            message.MergeFrom(value)
        else:
            raise TypeError(f"expected {message.DESCRIPTOR.name}, but got {value.DESCRIPTOR.name}")
    elif isinstance(value, Mapping):
        set_fields(message, value)
    else:
        raise TypeError(f"it takes a {message.DESCRIPTOR.name}, or a dict of its fields")


def _writer(field: FieldDescriptor) -> Callable[[Any, Any], None]:
    name, kind = field.name, python_type(field)
    scalar = functools.partial(_scalar, kind, field.enum_type)

    def add_messages(message: Any, given: Any) -> None:
        for each in [given] if isinstance(given, dict) else make_iterable(given):
            _fill(getattr(message, name).add(), each)

    def add_scalars(message: Any, given: Any) -> None:
        getattr(message, name).extend([each if type(each) is kind else scalar(each) for each in _entries(given)])

    def set_wrapper(message: Any, given: Any) -> None:
        _fill(getattr(message, name), given if isinstance(given, (dict, Message)) else {"value": scalar(given)})

    if field.message_type is None:
        return add_scalars if is_repeated(field) else lambda message, given: setattr(message, name, scalar(given))
    if field.message_type.GetOptions().map_entry:
        return lambda message, given: getattr(message, name).update(given)
    if is_repeated(field):
        return add_messages
    return set_wrapper if kind is not Message else lambda message, given: _fill(getattr(message, name), given)


@functools.cache
def _writers(kind: Any) -> dict[str, Callable[[Any, Any], None]]:
    """Chosen once for each class of messages, since asking a descriptor is slow."""
    return {field.name: _writer(field) for field in kind.DESCRIPTOR.fields}


class FieldError(TypeError):
    """A value that does not suit its field."""

    is_placed = False  # Whether the message begins with the script's line.


def set_fields(message: Any, values: Mapping[str, Any]) -> Any:
    """Leaves out the values that are None, and returns the message."""
    writers = _writers(message.__class__)
    for name, value in values.items():
        if value is None:
            continue
        if name not in writers:
            refuse_unknown(message.DESCRIPTOR.name, [name], writers)
        try:
            writers[name](message, value)
        except FieldError:
            raise
        except (TypeError, ValueError, OverflowError) as error:
            raise FieldError(f"{name} cannot be {value!r:.80}: {error}") from None
    return message

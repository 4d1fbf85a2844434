"""The bare operators, for the `ops` of an `OperatorLayer`. Each is also a layer of the same name in `lbann`."""

from collections.abc import Iterator
from typing import Any

from lbann._generator import message_backed_class
from lbann._schema import FILES, message_class
from lbann.core.operators import Operator, Selection

_DEFAULTS: dict[str, dict[str, Any]] = {"Clamp": {"max": 1.0}, "Select": {"epsilon": 1e-5}}


def _operators() -> Iterator[type]:
    for message in FILES["operators"].message_types_by_name.values():
        if name := message.name.removesuffix("Operator"):
            members = {"__module__": __name__, "_parameters": message_class(message.name), **_DEFAULTS.get(name, {})}
            yield message_backed_class(name, message, [Selection if name == "Select" else Operator], **members)


CLASSES = {each.__name__: each for each in _operators()}
globals().update(CLASSES)

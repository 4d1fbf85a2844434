"""What the parts of an experiment have in common."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from lbann._fields import FieldError, lasting, refuse_unknown, set_fields
from lbann._origin import Origin, cite, script_line


class Part:
    """Remembers the line of the script that made it, for errors. Its attributes are read only at export."""

    _origin: Origin

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        # Not in __init__, which a script's own subclass need not call.
        part = super().__new__(cls)
        part._origin = script_line()
        return part

    def __repr__(self) -> str:
        name = getattr(self, "name", None)
        return f'{type(self).__name__} "{name}"' if name else type(self).__name__

    def export_proto(self) -> Any:
        """Returns it as a message of the experiment format."""
        raise NotImplementedError

    def _write(self, message: Any, values: Mapping[str, Any]) -> Any:
        try:
            return set_fields(message, values)
        except FieldError as error:
            if error.is_placed:
                raise
            placed = FieldError(f"{cite(self._origin)}: error: {self!r}: {error}")
            placed.is_placed = True
            raise placed from None


class Configured(Part):
    """Has an attribute for each field of one message. One that is None is not exported."""

    _fields: ClassVar[tuple[str, ...]] = ()

    def _configure(self, given: Mapping[str, Any], other_keywords: Collection[str] = ()) -> None:
        for name, value in given.items():
            if name not in self._fields:
                refuse_unknown(type(self).__name__, [name], (*self._fields, *other_keywords))
            setattr(self, name, lasting(value))

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._fields}

    def get_field_names(self) -> tuple[str, ...]:
        return self._fields

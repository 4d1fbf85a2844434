"""The parts that are one of several kinds. `lbann._classes` makes a subclass for each kind."""

from typing import Any, ClassVar

from lbann._schema import message_class
from lbann.core.part import Configured


class Choice(Configured):
    _family: ClassVar[Any]  # The message that lists the kinds.
    _kind: ClassVar[str] = ""  # Its field for this one.

    def __init__(self, *args: Any, **fields: Any) -> None:
        if args:
            raise TypeError(f"{type(self).__name__} takes only keywords: {', '.join(self._fields) or 'none'}")
        self._configure(fields)

    def export_proto(self) -> Any:
        return self._write(self._family(), {self._kind: self._settings()} if self._kind else {})


class Optimizer(Choice):
    """Updates weights from their gradients."""

    _family = message_class("Optimizer")


class Initializer(Choice):
    """Gives weights their first values."""

    _family = message_class("Initializer")


class Callback(Choice):
    """Acts at certain points of training."""

    _family = message_class("Callback")


class ImageSelectionStrategy(Choice):
    """Chooses the images of a `CallbackSummarizeImages`."""

    _family = message_class("Callback.CallbackSummarizeImages.SelectionStrategy")

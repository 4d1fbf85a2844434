"""Helpers for scripts."""

from collections.abc import Iterable
from typing import Any


def make_iterable(obj: Any) -> Iterable[Any]:
    """Wraps a single object in a tuple. A string counts as single."""
    return obj if hasattr(type(obj), "__iter__") and not isinstance(obj, str) else (obj,)


def as_list(obj: Any) -> list[Any]:
    """A list stays the same object, so that what a script appends to it later counts."""
    return obj if isinstance(obj, list) else list(make_iterable(obj))


def make_nd_array(*dims: int) -> Any:
    """Nested lists of None."""
    return [make_nd_array(*dims[1:]) for _ in range(dims[0])] if dims else None

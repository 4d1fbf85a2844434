"""Finds the weights of layers with default names, which depend on all that the process has built before."""

from __future__ import annotations

import hashlib
import json
import re

import lbann
from lbann.modules._building import DEFAULT_NAMES
from weft import _native

_KEY = "default_names"


def _in_order_of_structure(model: lbann.Model) -> list[lbann.Layer]:
    """Up from the objective and metrics, through each layer's parents in their order."""
    found: dict[lbann.Layer, None] = {}
    stack = [*model.layers, *reversed(model._results())]
    while stack:
        if (layer := stack.pop()) not in found:
            found[layer] = None
            stack += reversed(layer.parents)
    return list(found)


def _is_default(name: str) -> bool:
    return bool(re.fullmatch(r"(layer|weights)\d+", name)) or any(
        name[: end.start()] in DEFAULT_NAMES for end in re.finditer("_|$", name)
    )


def _owner(tensor: str, names: dict[str, str]) -> str | None:
    """A tensor has the name of its `Weights`, or that of its layer and a suffix."""
    starts = (tensor[: end.start()] for end in re.finditer("_|$", tensor))
    return max((start for start in starts if start in names), key=len, default=None)


class DefaultNames:
    """Saved weights record the place in the graph that each such name had, for a model of the same structure."""

    def __init__(self, model: object) -> None:
        layers = _in_order_of_structure(model) if isinstance(model, lbann.Model) else []
        parts = dict.fromkeys([*layers, *(weights for layer in layers for weights in layer.weights)])
        places = {part: place for place, part in enumerate(parts)}
        structure = [
            (type(each).__name__, [places[part] for part in (*each.parents, *each.weights)]) for each in layers
        ]
        self._digest = hashlib.sha256(repr(structure).encode()).hexdigest()[:16]
        names = ((str(place), part.name) for part, place in places.items())  # type: ignore[attr-defined]
        self._by_place = {place: name for place, name in names if _is_default(name)}

    def record(self, tensors: list[str], preprocessing: str) -> str:
        places = {name: place for place, name in self._by_place.items()}
        owners = {name: places[name] for tensor in tensors if (name := _owner(tensor, places))}
        if not owners or not preprocessing:
            return preprocessing
        return json.dumps(json.loads(preprocessing) | {_KEY: {"graph": self._digest, "places": owners}})

    def apply(self, stored: _native.WeightsSet) -> _native.WeightsSet:
        """The same weights under this model's names."""
        record = json.loads(stored.preprocessing)[_KEY] if f'"{_KEY}": {{' in stored.preprocessing else None
        if not record or record["graph"] != self._digest:
            return stored

        def renamed(tensor: str) -> str:
            old = _owner(tensor, record["places"])
            return self._by_place.get(record["places"][old], old) + tensor[len(old) :] if old else tensor

        return _native.WeightsSet({renamed(name): each for name, each in stored.tensors.items()}, stored.preprocessing)

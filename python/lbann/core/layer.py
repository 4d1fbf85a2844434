"""Layers, and the order of their graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, TypeAlias

from lbann._messages import layers_pb2
from lbann.core.part import Configured
from lbann.core.weights import Weights, expect_weights
from lbann.util import make_iterable

KEYWORDS = (
    "parents",
    "children",
    "weights",
    "name",
    "device",
    "data_layout",
    "datatype",
    "hint_layer",
    "grid_tag",
    "parallel_strategy",
    "freeze",
)


class Layer(Configured):
    """A node of the model's graph. Dims never include the mini-batch.

    Positional arguments are its parents, each a layer or a list of them. Every layer takes these keywords:

        parents, children, weights: one object or several.
        name: by default layer1, layer2 and so on.
        hint_layer: the layer whose dims it takes, if it has none of its own.
        datatype: a member of `lbann.DataType`.
        freeze: keeps its weights as they are.
        device, data_layout, grid_tag, parallel_strategy: where it runs. They change no result.
    """

    global_count = 0  # Numbers the default names.
    _kind: ClassVar[str] = ""  # The field of the message Layer that holds its settings.

    def __init__(
        self,
        *args: Layers,
        parents: Layers = (),
        children: Layers = (),
        weights: Weights | Iterable[Weights] = (),
        name: str | None = None,
        device: str | None = None,
        data_layout: str | None = None,
        datatype: int | None = None,
        hint_layer: Layer | None = None,
        grid_tag: int | None = None,
        parallel_strategy: Mapping[str, int] | None = None,
        freeze: bool | None = None,
        **fields: Any,
    ) -> None:
        # A layer that is refused must not stay attached to its parents, as a notebook goes on after the error.
        self._configure(fields, KEYWORDS)
        parents, children = as_layers(*args, parents), as_layers(children)
        self.weights = [expect_weights(each) for each in make_iterable(weights)]

        Layer.global_count += 1
        self.name = name or f"layer{Layer.global_count}"
        self.device, self.data_layout, self.datatype = device, data_layout, datatype
        self.hint_layer, self.freeze = hint_layer, freeze
        self.grid_tag: dict[str, int] | int = {} if grid_tag is None else {"value": grid_tag}
        self.parallel_strategy = dict(parallel_strategy or {})
        self.parents: list[Layer] = parents
        self.children: list[Layer] = []
        for parent in parents:
            parent.children.append(self)
        for child in children:
            child.add_parent(self)

    def add_parent(self, parent: Layers) -> None:
        """Appends inputs. The k-th child of a `Slice` gets its k-th piece."""
        for layer in as_layers(parent):
            self.parents.append(layer)
            layer.children.append(self)

    def add_child(self, child: Layers) -> None:
        for layer in as_layers(child):
            layer.add_parent(self)

    def add_weights(self, w: Weights | Iterable[Weights]) -> None:
        self.weights += [expect_weights(each) for each in make_iterable(w)]

    def __call__(self, parent: Layers) -> Layer:
        self.add_parent(parent)
        return self

    def export_proto(self) -> Any:
        edges = {role: [str(each.name) for each in getattr(self, role)] for role in ("parents", "children", "weights")}
        values = {
            "name": self.name,
            "device_allocation": self.device,
            "data_layout": self.data_layout,
            "datatype": self.datatype,
            "hint_layer": self.hint_layer,
            "grid_tag": None if self.grid_tag == {} else self.grid_tag,
            "parallel_strategy": self.parallel_strategy or None,
            "freeze": self.freeze,
        }
        return self._write(layers_pb2.Layer(**edges), values | ({self._kind: self._settings()} if self._kind else {}))


Layers: TypeAlias = Layer | Iterable[Layer]


def as_layers(*groups: Layers) -> list[Layer]:
    layers: list[Layer] = []
    for group in groups:
        layers.extend((group,) if isinstance(group, Layer) else make_iterable(group))
    for layer in layers:
        if not isinstance(layer, Layer):
            raise TypeError(f"expected a layer, but got {layer!r:.80}; a layer's settings need their keywords")
    return layers


def _connected(layers: list[Layer]) -> list[Layer]:
    found: dict[Layer, None] = {}
    while layers:
        if (layer := layers.pop()) not in found:
            found[layer] = None
            layers += layer.parents + layer.children
    return list(found)


def traverse_layer_graph(layers: Layers) -> Iterator[Layer]:
    """Yields all that is connected to the layers, in either direction, with parents before their children.

    The order is LBANN's, on which some scripts rely: depth first, and the last child first.
    """
    waiting = {layer: set(layer.parents) for layer in _connected(as_layers(layers))}
    stack = [layer for layer, parents in waiting.items() if not parents]
    while stack:
        layer = stack.pop()
        if layer not in waiting or waiting[layer]:
            continue
        del waiting[layer]
        for child in layer.children:
            if child in waiting:
                waiting[child].discard(layer)
                stack.append(child)
        yield layer
    yield from waiting  # Those on a cycle, so that the export can name them.

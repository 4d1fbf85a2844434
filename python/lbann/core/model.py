"""A graph of layers, with what to minimize and what to report."""

import copy
import enum
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import lbann
from lbann._fields import lasting
from lbann._messages import model_pb2
from lbann._origin import cite
from lbann.core.choices import Callback
from lbann.core.layer import Layer, Layers, as_layers, traverse_layer_graph
from lbann.core.metric import BaseMetric, Metric
from lbann.core.objective_function import L2WeightRegularization, LayerTerm, ObjectiveFunction, Terms
from lbann.core.part import Part
from lbann.core.weights import Weights, WeightsSet
from lbann.util import as_list, make_iterable


class SubgraphCommunication(enum.Enum):
    PT2PT = 0
    COLL = 1
    COLL_OPT = 2


class AmpOptions(NamedTuple):
    """Mixed precision. weft uses bf16, which needs no scaling, so only `enabled` counts."""

    enabled: bool = False
    init_scale: float | None = None
    growth_factor: float | None = None
    backoff_factor: float | None = None
    growth_interval: int | None = None


def _with_all_digits(weights: Weights) -> Weights:
    """The schema keeps a `ValueInitializer`'s `values` as float32, and its `values_d` as float64."""
    initializer = weights.initializer
    if not isinstance(initializer, lbann.ValueInitializer) or initializer.values_d is not None:
        return weights
    twin = copy.copy(weights)
    twin.initializer = copy.copy(initializer)
    twin.initializer.values, twin.initializer.values_d = None, initializer.values
    return twin


class Model(Part):
    """Holds all that is connected to `layers` at this moment; without any, all that its objective and metrics are."""

    def __init__(
        self,
        epochs: int,
        layers: Layers = (),
        weights: Weights | Iterable[Weights] = (),
        objective_function: ObjectiveFunction | Terms | None = None,
        metrics: BaseMetric | Iterable[BaseMetric] = (),
        callbacks: Callback | Iterable[Callback] = (),
        name: str | None = None,
        summary_dir: str | None = None,
        subgraph_communication: SubgraphCommunication = SubgraphCommunication.PT2PT,
        subgraph_topology: bool = False,
        subgraph_num_common_resources: int = 0,
        amp: AmpOptions | None = None,
        datatype: int | None = None,
        weights_groups: Iterable[Mapping[str, Any]] = (),
        moving_average_decay: float | None = None,
        pytorch_initialization: bool | None = None,
    ) -> None:
        self.weights_groups = list(weights_groups)  # The fields of each, as in `{"kinds": "bias", "weight_decay": 0}`.
        self.moving_average_decay, self.pytorch_initialization = moving_average_decay, pytorch_initialization
        self.datatype = datatype  # `DataType.DOUBLE` makes all layers, weights and data float64.
        self.epochs, self.name, self.summary_dir, self.amp = epochs, name, summary_dir, amp
        self.objective_function = objective_function
        self.metrics: list[BaseMetric] = as_list(metrics)
        self.callbacks: list[Callback] = as_list(callbacks)
        self.layers = list(traverse_layer_graph(as_layers(layers) or self._results()))
        self.weights = WeightsSet(make_iterable(weights))
        self.weights = self._all_weights()
        self.subgraph_communication, self.subgraph_topology = subgraph_communication, subgraph_topology
        self.subgraph_num_common_resources = subgraph_num_common_resources

    @property
    def objective_function(self) -> ObjectiveFunction:
        return self._objective

    @objective_function.setter
    def objective_function(self, terms: ObjectiveFunction | Terms | None) -> None:
        self._objective = terms if isinstance(terms, ObjectiveFunction) else ObjectiveFunction(terms or ())

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, lasting(value))  # Scripts assign generators, such as `traverse_layer_graph`'s.

    def __deepcopy__(self, memo: dict[int, Any]) -> "Model":
        # Layer by layer, since following the edges overflows Python's stack in a graph as deep as a ResNet.
        parts = [part for part in (self, *self.layers) if id(part) not in memo]
        memo.update({id(part): copy.copy(part) for part in parts})
        for part in parts:
            vars(memo[id(part)]).update(copy.deepcopy(vars(part), memo))
        twin: Model = memo[id(self)]
        return twin

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """See `lbann.evaluate`."""
        return lbann.evaluate(self, *args, **kwargs)

    def _results(self) -> list[Layer]:
        """The layers that its objective and metrics read."""
        readers = (*self.objective_function.terms, *as_list(self.metrics))
        return [each.layer for each in readers if isinstance(each, (LayerTerm, Metric))]

    def _refuse_outsiders(self) -> None:
        """The exported model has only their names, so weft could not say where they come from."""
        inside = set(self.layers)
        named = [each for layer in self.layers for each in (*layer.parents, *layer.children, layer.hint_layer)]
        for layer in (*named, *self._results()):
            if isinstance(layer, Layer) and layer not in inside:
                raise lbann.Error(
                    f"{cite(layer._origin)}: error: {layer!r} is not in the model, which refers to it\n"
                    f"  {cite(self._origin)}: note: the model holds what was connected when it was made here"
                ) from None

    def _all_weights(self) -> WeightsSet:
        terms = [term for term in self.objective_function.terms if isinstance(term, L2WeightRegularization)]
        weights = WeightsSet(self.weights)
        weights.update(*(layer.weights for layer in self.layers), *(term.weights for term in terms))
        return weights

    def _lists(self) -> dict[str, Sequence[Part]]:
        parts = {
            "layer": self.layers,
            "weights": self._all_weights(),
            "metric": self.metrics,
            "callback": self.callbacks,
        }
        return {field: as_list(each) for field, each in parts.items()}

    def export_proto(self) -> Any:
        values = {
            "name": self.name,
            "num_epochs": self.epochs,
            "objective_function": self.objective_function,
            "summarizer": None if self.summary_dir is None else {"dir": self.summary_dir},
            "subgraph_communication": self.subgraph_communication,
            "enable_subgraph_topology": self.subgraph_topology,
            "subgraph_parent_grid_resources": self.subgraph_num_common_resources,
            "amp": self.amp and self.amp._asdict(),
            "datatype": self.datatype,
            "weights_group": self.weights_groups,
            "moving_average_decay": self.moving_average_decay,
            "pytorch_initialization": self.pytorch_initialization,
        }
        lists = self._lists()
        if self.datatype == lbann.DataType.DOUBLE:
            lists["weights"] = [_with_all_digits(weights) for weights in self._all_weights()]
        return self._write(model_pb2.Model(), values | lists)

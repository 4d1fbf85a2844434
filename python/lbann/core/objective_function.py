"""What training minimizes."""

import warnings
from collections.abc import Iterable
from typing import Any, ClassVar, TypeAlias

from lbann._fields import FieldError
from lbann._messages import model_pb2
from lbann.core.layer import Layer
from lbann.core.part import Part
from lbann.core.weights import Weights, expect_weights
from lbann.util import make_iterable


class ObjectiveFunctionTerm(Part):
    _list: ClassVar[str]  # The field of the message ObjectiveFunction that it joins.
    scale: float

    def _export(self, message: Any, **values: Any) -> Any:
        if self.scale == 0:
            text = "a scale of 0 means 1, as in LBANN; to switch a term off, leave it out"
            warnings.warn_explicit(text, UserWarning, *self._origin)
        return self._write(message, {"scale_factor": self.scale, **values})


class LayerTerm(ObjectiveFunctionTerm):
    """A layer's one value, averaged over the mini-batch."""

    _list = "layer_term"

    def __init__(self, layer: Layer, scale: float = 1.0) -> None:
        self.layer, self.scale = layer, scale

    def export_proto(self) -> Any:
        return self._export(model_pb2.ObjectiveFunction.LayerTerm(), layer=self.layer)


class L2WeightRegularization(ObjectiveFunctionTerm):
    """Half the sum of the squares of these weights, or of all trained ones."""

    _list = "l2_weight_regularization"

    def __init__(self, weights: Weights | Iterable[Weights] = (), scale: float = 1.0) -> None:
        self.weights, self.scale = [expect_weights(each) for each in make_iterable(weights)], scale

    def export_proto(self) -> Any:
        names = sorted(each.name for each in self.weights)  # Scripts gather them in sets.
        return self._export(model_pb2.ObjectiveFunction.L2WeightRegularization(), weights=names)


Terms: TypeAlias = Layer | ObjectiveFunctionTerm | Iterable[Layer | ObjectiveFunctionTerm]


class ObjectiveFunction(Part):
    """A sum of terms. A layer stands for its `LayerTerm`."""

    def __init__(self, terms: Terms = ()) -> None:
        self.terms: list[ObjectiveFunctionTerm] = []
        for term in make_iterable(terms):
            self.add_term(term)

    def add_term(self, term: "Layer | ObjectiveFunctionTerm | ObjectiveFunction") -> None:
        if isinstance(term, ObjectiveFunction):
            self.terms += term.terms
        elif isinstance(term, (Layer, ObjectiveFunctionTerm)):
            self.terms.append(LayerTerm(term) if isinstance(term, Layer) else term)
        else:
            raise TypeError(f"expected a layer or a term of the objective, but got {term!r:.80}")

    def _lists(self) -> dict[str, list[ObjectiveFunctionTerm]]:
        kinds = (LayerTerm, L2WeightRegularization)
        for term in self.terms:  # Scripts append to the list.
            if not isinstance(term, kinds):
                raise FieldError(
                    f"the objective has {term!r:.80} among its terms, not a LayerTerm or L2WeightRegularization"
                )
        return {kind._list: [term for term in self.terms if isinstance(term, kind)] for kind in kinds}

    def export_proto(self) -> Any:
        return self._write(model_pb2.ObjectiveFunction(), self._lists())

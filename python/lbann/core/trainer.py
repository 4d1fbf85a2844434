"""How a model is trained."""

from collections.abc import Iterable, Sequence
from typing import Any

from lbann._messages import trainer_pb2
from lbann.core.choices import Callback
from lbann.core.part import Configured, Part
from lbann.core.training_algorithm import TrainingAlgorithm
from lbann.util import as_list


class Trainer(Configured):
    """Further keywords are fields of the message Trainer, as in `neighbor_averaging={"topology": "ring"}`."""

    _fields = tuple(sorted(set(trainer_pb2.Trainer.DESCRIPTOR.fields_by_name) - {"callback", "training_algorithm"}))

    def __init__(
        self,
        mini_batch_size: int,
        name: str | None = None,
        random_seed: int | None = None,
        serialize_io: bool | None = None,
        training_algo: TrainingAlgorithm | None = None,
        callbacks: Callback | Iterable[Callback] = (),
        **fields: Any,
    ) -> None:
        self._configure(dict.fromkeys(self._fields) | fields)
        self.mini_batch_size, self.name, self.random_seed = mini_batch_size, name, random_seed
        self.serialize_io, self.training_algo = serialize_io, training_algo
        self.callbacks: list[Callback] = as_list(callbacks)

    def _lists(self) -> dict[str, Sequence[Part]]:
        return {"callback": as_list(self.callbacks)}

    def export_proto(self) -> Any:
        values = self._settings() | self._lists() | {"training_algorithm": self.training_algo}
        return self._write(trainer_pb2.Trainer(), values)

"""Training algorithms: plain steps, tournaments between trainers, and K-FAC."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from lbann._fields import refuse_unknown
from lbann._messages import trainer_pb2
from lbann.core.part import Part


class TrainingAlgorithm(Part):
    def __init__(self, name: str) -> None:
        self.name = name

    def do_export_proto(self) -> Any:
        """Returns the message of its parameters."""
        raise NotImplementedError

    def export_proto(self) -> Any:
        return self._write(trainer_pb2.TrainingAlgorithm(), {"name": self.name, "parameters": self.do_export_proto()})


class BatchedIterativeOptimizer(TrainingAlgorithm):
    """Steps of the optimizer, up to a number of mini-batches, epochs or seconds. The last of those given counts."""

    @dataclass
    class StoppingCriteria:
        batch_count: int = 0
        epoch_count: int = 0
        seconds: float = 0.0

    def __init__(self, name: str, num_iterations: int = 0, epoch_count: int = 0, max_seconds: float = 0.0) -> None:
        super().__init__(name)
        self.stopping = self.StoppingCriteria(num_iterations, epoch_count, max_seconds)

    def do_export_proto(self) -> Any:
        at = self.stopping
        limits = {"max_batches": at.batch_count, "max_epochs": at.epoch_count, "max_seconds": at.seconds}
        return self._write(trainer_pb2.SGD(), {"stopping_criteria": {k: v for k, v in limits.items() if v > 0}})


class KFAC(TrainingAlgorithm):
    """Second-order steps. The keywords are fields of the message KFAC."""

    def __init__(self, name: str, first_order_optimizer: BatchedIterativeOptimizer, **kfac_args: Any) -> None:
        super().__init__(name)
        refuse_unknown("KFAC", kfac_args, trainer_pb2.KFAC.DESCRIPTOR.fields_by_name)
        self.first_order_optimizer, self.kfac_args = first_order_optimizer, kfac_args

    def do_export_proto(self) -> Any:
        return self._write(trainer_pb2.KFAC(), {"sgd": self.first_order_optimizer.do_export_proto(), **self.kfac_args})


def _refuse_other_strategies(strategy: str, message: Any) -> None:
    known = [kind.name for kind in message.DESCRIPTOR.oneofs[0].fields]
    if strategy not in known:
        raise ValueError(f"there is no strategy {strategy!r}; the choices are {', '.join(known)}")


@dataclass
class MutationStrategy(Part):
    """How the loser of a tournament changes the model that it takes over."""

    strategy: str = "null_mutation"

    def __post_init__(self) -> None:
        _refuse_other_strategies(self.strategy, trainer_pb2.MutationStrategy)

    def export_proto(self) -> Any:
        return self._write(trainer_pb2.MutationStrategy(), {self.strategy: {}})


class MetaLearningStrategy(Part):
    """How the trainers of `LTFB` compete."""

    class MetricStrategy:
        LOWER_IS_BETTER = 0
        HIGHER_IS_BETTER = 1


@dataclass
class RandomPairwiseExchange(MetaLearningStrategy):
    """Trainers meet in random pairs, and each keeps the better of the two models."""

    @dataclass
    class ExchangeStrategy(Part):
        """What travels between the two."""

        strategy: str = "checkpoint_binary"
        weights_names: str | Iterable[str] = ()
        exchange_hyperparameters: bool = False
        checkpoint_dir: str | None = None

        def __post_init__(self) -> None:
            _refuse_other_strategies(self.strategy, trainer_pb2.RandomPairwiseExchange.ExchangeStrategy)

        def export_proto(self) -> Any:
            settings = {
                "checkpoint_file": {"checkpoint_dir": self.checkpoint_dir},
                "sendrecv_weights": {"exchange_hyperparameters": self.exchange_hyperparameters},
            }
            values = {"weights_name": self.weights_names, self.strategy: settings.get(self.strategy, {})}
            return self._write(trainer_pb2.RandomPairwiseExchange.ExchangeStrategy(), values)

    metric_strategies: Mapping[str, int] = field(default_factory=dict)
    exchange_strategy: ExchangeStrategy = field(default_factory=ExchangeStrategy)
    mutation_strategy: MutationStrategy = field(default_factory=MutationStrategy)

    def export_proto(self) -> Any:
        values = {
            "metric_name_strategy_map": self.metric_strategies,
            "exchange_strategy": self.exchange_strategy,
            "mutation_strategy": self.mutation_strategy,
        }
        return self._write(trainer_pb2.RandomPairwiseExchange(), values)


@dataclass
class TruncationSelectionExchange(MetaLearningStrategy):
    """The best `truncation_k` models replace all others."""

    metric_strategies: Mapping[str, int] = field(default_factory=dict)
    truncation_k: int = 0

    def export_proto(self) -> Any:
        values = {"metric_name_strategy_map": self.metric_strategies, "truncation_k": self.truncation_k}
        return self._write(trainer_pb2.TruncationSelectionExchange(), values)


@dataclass
class RegularizedEvolution(MetaLearningStrategy):
    """The best of a random sample of the models is mutated, and replaces the oldest."""

    metric_name: str
    metric_strategy: int
    mutation_strategy: MutationStrategy = field(default_factory=MutationStrategy)
    sample_size: int = 0

    def export_proto(self) -> Any:
        names = ("metric_name", "metric_strategy", "mutation_strategy", "sample_size")
        return self._write(trainer_pb2.RegularizedEvolution(), {name: getattr(self, name) for name in names})


class LTFB(TrainingAlgorithm):
    """Several trainers each run `local_algo` and then compete, `metalearning_steps` times."""

    @dataclass
    class StoppingCriteria:
        metalearning_steps: int = 1

    def __init__(
        self, name: str, local_algo: TrainingAlgorithm, metalearning: MetaLearningStrategy, metalearning_steps: int = 1
    ) -> None:
        super().__init__(name)
        self.local_algo, self.metalearning = local_algo, metalearning
        self.stopping = self.StoppingCriteria(metalearning_steps)

    def do_export_proto(self) -> Any:
        values = {
            "local_training_algorithm": self.local_algo,
            "meta_learning_strategy": self.metalearning,
            "stopping_criteria": {"max_tournaments": self.stopping.metalearning_steps},
        }
        return self._write(trainer_pb2.LTFB(), values)

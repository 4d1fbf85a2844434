"""Command-line flags that the applications share. Each `add_` function has a partner that reads what was parsed."""

import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

import lbann

_SCHEDULER_FLAGS = {
    "nodes": (int, "NUM", "how many nodes"),
    "procs_per_node": (int, "NUM", "how many processes on each node"),
    "partition": (str, "NAME", "the scheduler's partition or queue"),
    "account": (str, "NAME", "the account to charge"),
    "reservation": (str, "NAME", "a reservation of nodes"),
    "time_limit": (int, "MIN", "the time limit, in minutes"),
    "launcher": (str, "NAME", "the program that starts the processes"),
    "launcher_args": (str, "ARGS", "further flags for that program"),
}
_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8}
_OPTIMIZERS: dict[str, Callable[[float], lbann.Optimizer]] = {
    "momentum": lambda rate: lbann.SGD(learn_rate=rate, momentum=0.9),
    "sgd": lambda rate: lbann.SGD(learn_rate=rate),
    "adam": lambda rate: lbann.Adam(learn_rate=rate, **_ADAM),
    "adamw": lambda rate: lbann.Adam(learn_rate=rate, adamw_weight_decay=0.01, **_ADAM),
    "adagrad": lambda rate: lbann.AdaGrad(learn_rate=rate, eps=1e-8),
    "rmsprop": lambda rate: lbann.RMSprop(learn_rate=rate, decay_rate=0.99, eps=1e-8),
}


def _add_switches(parser: ArgumentParser, **helps: str) -> None:
    for name, text in helps.items():
        parser.add_argument("--" + name.replace("_", "-"), action="store_true", help=text)


def add_scheduler_arguments(parser: ArgumentParser, default_job_name: str = "lbann") -> None:
    for name, (kind, metavar, text) in _SCHEDULER_FLAGS.items():
        parser.add_argument("--" + name.replace("_", "-"), type=kind, metavar=metavar, help=text)
    parser.add_argument("--job-name", default=default_job_name, metavar="NAME", help="by default %(default)s")
    _add_switches(parser, setup_only="write the job's files, but do not start it")


def get_scheduler_kwargs(args: Namespace) -> dict[str, Any]:
    """The keywords for `run` that were given, except the job's name."""
    given = {name: value for name in (*_SCHEDULER_FLAGS, "setup_only") if (value := getattr(args, name))}
    return given | ({"launcher_args": shlex.split(args.launcher_args)} if args.launcher_args else {})


def get_distconv_environment(
    parallel_io: bool = False, num_io_partitions: int = 1, init_nvshmem: bool = False
) -> dict[str, Any]:
    """The variables that say how samples are split over ranks. LBANN's others tune libraries that weft does not use."""
    return {"LBANN_DISTCONV_COSMOFLOW_PARALLEL_IO": parallel_io, "LBANN_DISTCONV_NUM_IO_PARTITIONS": num_io_partitions}


def add_optimizer_arguments(
    parser: ArgumentParser, default_optimizer: str = "momentum", default_learning_rate: float = 0.01
) -> None:
    text = "by default %(default)s"
    parser.add_argument("--optimizer", choices=_OPTIMIZERS, default=default_optimizer, help=text)
    parser.add_argument(
        "--optimizer-learning-rate", type=float, default=default_learning_rate, metavar="VAL", help=text
    )


def create_optimizer(args: Namespace) -> lbann.Optimizer:
    return _OPTIMIZERS[args.optimizer](args.optimizer_learning_rate)


def add_profiling_arguments(parser: ArgumentParser) -> None:
    _add_switches(
        parser,
        profile="add the callback profiler",
        profile_noinit="leave the set-up out of the profile",
        memory_profile="add the callback memory_profiler",
        memory_profile_verbose="list the first step's memory in detail",
        caliper="not supported",
    )
    parser.add_argument("--caliper-config", help="not supported")


def create_profile_callbacks(args: Namespace) -> list[lbann.Callback]:
    callbacks: list[lbann.Callback] = [lbann.CallbackProfiler(skip_init=args.profile_noinit)] if args.profile else []
    if args.memory_profile:
        callbacks.append(lbann.CallbackMemoryProfiler(detailed_first_step=args.memory_profile_verbose))
    return callbacks


def get_profile_args(args: Namespace) -> list[str]:
    """The flags for `lbann_args`, of which weft needs none."""
    if args.caliper or args.caliper_config:
        raise ValueError("weft has no Caliper; use weft bench --profile, or Nsight Systems")
    return []


def add_training_arguments(args: ArgumentParser, default_minibatch_size: int = 256, default_epochs: int = 20) -> None:
    for flag, default in (("--mini-batch-size", default_minibatch_size), ("--num-epochs", default_epochs)):
        args.add_argument(flag, type=int, default=default, metavar="NUM", help="by default %(default)s")
    _add_switches(args, progress="show a progress bar", checkpoint="save a checkpoint and the weights after each epoch")


def add_amp_arguments(args: ArgumentParser) -> None:
    """For `lbann.util.amp.enable_amp`."""
    _add_switches(args, amp="train in mixed precision")

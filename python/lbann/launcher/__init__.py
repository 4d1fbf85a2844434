"""Runs experiments as jobs, under Slurm, LSF, Flux or mpiexec."""

import inspect
import math
import numbers
import os
import sys
from collections.abc import Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from lbann import _installation, _native, proto
from lbann._fields import refuse_unknown
from lbann._native import JobOptions, LaunchMode, Scheduler
from lbann.launcher.batch_script import BatchScript, Command, split_words
from lbann.proto import FilePath

_SCHEDULERS = {
    "auto": Scheduler.AUTO,
    **dict.fromkeys(["slurm", "srun", "sbatch"], Scheduler.SLURM),
    **dict.fromkeys(["lsf", "jsrun", "bsub"], Scheduler.LSF),
    "flux": Scheduler.FLUX,
    **dict.fromkeys(["openmpi", "mpiexec"], Scheduler.MPIEXEC),
}


def _scheduler(name: str | None) -> Scheduler:
    # The variable comes first, since many scripts name the scheduler of the machine that they were written on.
    name = os.environ.get("WEFT_SCHEDULER") or name or "auto"
    if name.lower() not in _SCHEDULERS:
        raise ValueError(f"there is no scheduler {name!r}; the choices are slurm, lsf, flux and openmpi")
    return _SCHEDULERS[name.lower()]


def _count(name: str, value: Any) -> int | None:
    if value is None or (isinstance(value, numbers.Real) and float(value).is_integer()):
        return None if value is None else int(float(value))
    raise TypeError(f"{name} must be a whole number, but is {value!r}")


def make_timestamped_work_dir(
    work_dir: FilePath | None = None, experiment_dir: FilePath | None = None, job_name: str = "lbann", **kwargs: Any
) -> str:
    """Makes the work directory that `run` would make for these keywords, and returns its path."""
    counts = {name: kwargs[name] for name in ("nodes", "procs_per_node", "site") if name in kwargs}
    return make_batch_script(work_dir=work_dir or experiment_dir, job_name=job_name, **counts).work_dir


def make_batch_script(
    script_file: FilePath | None = None,
    work_dir: FilePath | None = None,
    nodes: int | None = None,
    procs_per_node: int | None = None,
    time_limit: float | None = None,
    scheduler: str | None = None,
    job_name: str | None = None,
    partition: str | None = None,
    account: str | None = None,
    reservation: str | None = None,
    launcher: Command | None = None,
    launcher_args: Command | None = None,
    environment: Mapping[str, Any] | None = None,
    preamble_cmds: Iterable[Command] = (),
    cleanup_cmds: Iterable[Command] = (),
    experiment_dir: FilePath | None = None,
    *,
    scheduler_args: Command | None = None,
    site: FilePath | None = None,
    gpus_per_node: int | None = None,
    cores_per_proc: int | None = None,
) -> BatchScript:
    """Makes a work directory, and returns an empty script for it. What is left out comes from the site's profile.

    `time_limit` is in minutes. `launcher` replaces srun, jsrun, flux run or mpiexec, and gets the same flags.
    `preamble_cmds` and then `cleanup_cmds` are shell code that comes before all other commands.
    """
    options = JobOptions()
    if folder := work_dir or experiment_dir:
        options.work_dir = Path(folder)
    options.scheduler, options.site = _scheduler(scheduler), os.fspath(site or "")
    counts = {
        "nodes": 1 if nodes is None else nodes,
        "procs_per_node": procs_per_node,
        "gpus_per_node": gpus_per_node,
        "cores_per_proc": cores_per_proc,
    }
    for name, count in counts.items():
        setattr(options, name, _count(name, count))
    if isinstance(time_limit, str):
        raise TypeError(f"time_limit must be a number of minutes, but is {time_limit!r}")
    options.time_limit = None if time_limit is None else timedelta(minutes=math.ceil(time_limit))
    options.job_name = job_name or "lbann"
    options.partition, options.account, options.reservation = (str(x or "") for x in (partition, account, reservation))
    options.launcher, options.launcher_args = split_words(launcher), split_words(launcher_args)
    options.scheduler_args = split_words(scheduler_args)
    # Data modules are imported again in the job, and need this interpreter's packages.
    variables = {"WEFT_PYTHON": os.environ.get("WEFT_PYTHON", sys.executable), **(environment or {})}
    options.environment = {name: str(value) for name, value in variables.items()}
    script = BatchScript(options, script_file)
    for command in (*preamble_cmds, *cleanup_cmds):
        script.add_command(command)
    return script


def run(
    trainer: Any,
    model: Any,
    data_reader: Any,
    optimizer: Any,
    work_dir: FilePath | None = None,
    proto_file_name: str | None = None,
    *,
    lbann_exe: FilePath | None = None,
    lbann_args: Command | None = None,
    procs_per_trainer: int | None = None,
    overwrite_script: bool = False,
    setup_only: bool = False,
    batch_job: bool = False,
    binary_protobuf: bool = False,
    **job: Any,
) -> int:
    """Trains the model as a job, and returns the job's exit status. Further keywords are those of `make_batch_script`.

    The job runs in its work directory, so relative paths start there. `lbann_args` are flags of `weft train`.
    Raises `lbann.Error`, before anything is written, for a mistake in the model's graph.
    """
    refuse_unknown("run", job, {**inspect.signature(make_batch_script).parameters, **(run.__kwdefaults__ or {})})
    experiment = proto.experiment(trainer=trainer, model=model, data_reader=data_reader, optimizer=optimizer)
    name = proto_file_name or ("experiment.protobin" if binary_protobuf else "experiment.prototext")
    if binary_protobuf and "protobin" not in name:
        raise ValueError(f'weft would read {name!r} as text; the name of a binary file must contain "protobin"')
    content = _native.file_content(experiment, "protobin" in name)
    script = make_batch_script(work_dir=work_dir, **job)
    words = [os.fspath(lbann_exe or _installation.lbann_exe()), f"--prototext={name}", *split_words(lbann_args)]
    script._add_words(words + ([] if procs_per_trainer is None else [f"--procs_per_trainer={procs_per_trainer}"]))
    mode = LaunchMode.SETUP_ONLY if setup_only else LaunchMode.SUBMIT if batch_job else LaunchMode.RUN
    return script._launch(mode, overwrite_script, {name: content})

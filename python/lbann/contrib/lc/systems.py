"""This machine, as its site profile describes it. The argument `system` has no effect."""

import os
import re
import socket

from lbann._native import Job, JobOptions
from lbann._origin import script_line

__all__ = ["cores_per_node", "gpus_per_node", "has_gpu", "procs_per_node", "scheduler", "system"]


def _default_job() -> Job:
    return Job(JobOptions(), script_line())


def system() -> str:
    """The host's name, without its digits."""
    return re.sub(r"\d", "", socket.gethostname())


def gpus_per_node(system: str | None = None) -> int:
    return _default_job().gpus_per_node or 0


def has_gpu(system: str | None = None) -> bool:
    return gpus_per_node() > 0


def cores_per_node(system: str | None = None) -> int:
    return _default_job().cores_per_node or len(os.sched_getaffinity(0))


def procs_per_node(system: str | None = None) -> int:
    return _default_job().procs_per_node


def scheduler(system: str | None = None) -> str:
    return _default_job().scheduler.lower()

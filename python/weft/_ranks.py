"""The MPI processes that train together."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sys
import warnings
import zlib
from collections.abc import Iterator
from types import TracebackType
from typing import Literal, Protocol, TypeAlias

from lbann._native import Error

from weft import _native
from weft._arrays import Floats
from weft._interrupts import interrupt

_INTERRUPTED, _ENDED = "was interrupted", "has ended its script"
# The attribute that marks an exception after which no rank waits for another.
_ON_ALL_RANKS = "_weft_is_on_all_ranks"


class Mpi4pyComm(Protocol):
    def py2f(self) -> int: ...


Comm: TypeAlias = Mpi4pyComm | Literal["world", "self"] | None


def rank() -> int:
    """This process's index among those that the launcher started, or 0 without one. It starts MPI if need be."""
    return _native.rank_and_size_in_world()[0]


def size() -> int:
    """The number of processes that the launcher started, or 1 without one. It starts MPI if need be."""
    return _native.rank_and_size_in_world()[1]


def _handle_of(comm: Comm) -> int | None:
    mpi4py = sys.modules.get("mpi4py.MPI")
    if mpi4py is not None and isinstance(comm, mpi4py.Intracomm):
        return int(comm.py2f())
    if comm not in ("world", "self", None):
        raise TypeError(f'comm must be an intracommunicator of mpi4py, "world" or "self", but is {comm!r}')
    return None if comm == "self" else _native.world_handle()


@functools.cache
def _end_job_on_uncaught_exception() -> None:
    """Otherwise the rank would wait in MPI_Finalize, and the others for its next step."""
    report, process = sys.excepthook, os.getpid()

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        report(kind, error, trace)
        if os.getpid() != process or getattr(error, _ON_ALL_RANKS, False):
            return
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError, AttributeError):
                stream.flush()
        _native.abort()

    sys.excepthook = hook


@functools.cache
def _world() -> _native.Ranks:
    """All calls on the whole job meet here, so that a rank whose script has ended can tell the others."""
    world, process = _native.Ranks(_native.world_handle()), os.getpid()

    @atexit.register
    def leave() -> None:
        with contextlib.suppress(Error):  # The script has finalized MPI.
            while os.getpid() == process and _native.world_handle() is not None and world.disagreement(_ENDED):
                pass
        _world.cache_clear()

    return world


class Ranks:
    """Before each call that communicates, the ranks meet: either all of them make it, or all of them raise."""

    def __init__(self, comm: Comm) -> None:
        handle = _handle_of(comm)
        self.native = _world() if handle is not None and comm in ("world", None) else _native.Ranks(handle)
        self.rank, self.size = self.native.rank, self.native.size
        if self.size > 1:
            interrupt.defer_for(self)
            _end_job_on_uncaught_exception()

    def meet(self, call: str, failure: BaseException | None = None) -> None:
        """Raises on all ranks if any has a `failure`, has been interrupted, or is at another call."""
        if self.size > 1:
            failure = self._shared_failure(call, failure)
        if failure is not None:
            setattr(failure, _ON_ALL_RANKS, True)
            raise failure

    @contextlib.contextmanager
    def preparing(self, call: str) -> Iterator[None]:
        """Meets after a block that may fail on some ranks only."""
        try:
            yield
        except Exception as failure:
            self.meet(call, failure)
        self.meet(call)

    def warn_if_different(self, samples: Floats, hint: str) -> None:
        """Compares a few of the samples, which all ranks should have alike."""
        if self.size == 1:
            return
        probes = samples[:: max(1, len(samples) // 16)]
        if self.native.disagreement(str(zlib.crc32(probes.tobytes()))) and self.rank == 0:
            message = f"the ranks have different samples, and each will use only 1 in {self.size} of its own; {hint}"
            warnings.warn(message, stacklevel=4)

    def _shared_failure(self, call: str, failure: BaseException | None) -> BaseException | None:
        if interrupt.is_pending or isinstance(failure, KeyboardInterrupt):
            own = _INTERRUPTED
        else:
            own = f"is at {call}" if failure is None else f"raised {type(failure).__name__}: {failure}"
        states = self.native.disagreement(own.encode(errors="replace").decode()) or [own]
        if _INTERRUPTED in states:
            interrupt.take()
            return failure if isinstance(failure, KeyboardInterrupt) else KeyboardInterrupt()
        if failure is not None or len(states) == 1:
            return failure
        other = next(index for index, state in enumerate(states) if state != states[self.rank])
        return Error(f"rank {self.rank} {own}, but rank {other} {states[other]}")

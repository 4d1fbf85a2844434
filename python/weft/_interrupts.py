"""Defers Ctrl-C on several ranks until they meet: a rank that left at once would leave the others waiting."""

from __future__ import annotations

import _thread
import math
import signal
import threading
import time
import weakref
from types import FrameType

MOST_SECONDS_DEFERRED = 5.0
# A launcher's signal reaches the ranks at different times, so one may come after all have already stopped for it.
SECONDS_OF_ECHO = 1.0


class DeferredInterrupt:
    def __init__(self) -> None:
        self._users: weakref.WeakSet[object] = weakref.WeakSet()
        self._deadline: threading.Timer | None = None
        self._taken_at = -math.inf

    @property
    def is_pending(self) -> bool:
        return self._deadline is not None

    def defer_for(self, user: object) -> None:
        """For as long as `user` lives. A program's own handler is left in place."""
        self._users.add(user)
        is_main_thread = threading.current_thread() is threading.main_thread()
        if is_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._handle)

    def take(self) -> None:
        """Notes that all ranks are raising `KeyboardInterrupt`."""
        self._taken_at = time.monotonic()
        self._cancel()

    def _cancel(self) -> None:
        deadline, self._deadline = self._deadline, None
        if deadline is not None:
            deadline.cancel()

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if time.monotonic() - self._taken_at < SECONDS_OF_ECHO:
            return
        if self.is_pending or not self._users:  # A second Ctrl-C, or the deadline, does not wait.
            self._cancel()
            raise KeyboardInterrupt
        self._deadline = threading.Timer(MOST_SECONDS_DEFERRED, _thread.interrupt_main)
        self._deadline.daemon = True
        self._deadline.start()


interrupt = DeferredInterrupt()

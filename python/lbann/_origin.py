"""Where in the user's script things happen."""

import sys
from typing import NamedTuple


class Origin(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def script_line() -> Origin:
    """The innermost call from outside our packages."""
    frame = sys._getframe(1)
    while frame.f_globals.get("__name__", "").startswith(("lbann.", "weft.")) and frame.f_back:
        frame = frame.f_back
    return Origin(frame.f_code.co_filename, frame.f_lineno)

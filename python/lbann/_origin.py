"""Where in the user's script things happen."""

import sys

Origin = tuple[str, int]  # A file and a line.


def cite(origin: Origin) -> str:
    return f"{origin[0]}:{origin[1]}"


def script_line() -> Origin:
    """The innermost call from outside our packages."""
    frame = sys._getframe(1)
    while frame.f_globals.get("__name__", "").startswith(("lbann.", "weft.")) and frame.f_back:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno

"""Prints what C++ writes to whatever Python's streams are at that moment, such as a notebook's."""

import sys


def write_log(text: bytes) -> None:
    print(text.decode(errors="replace"), end="", flush=True)


def write_warnings(text: bytes) -> None:
    print(text.decode(errors="replace"), end="", file=sys.stderr, flush=True)

"""What LBANN's applications use beside the core: flags, launching, and the places of data sets."""

from lbann.contrib import args, launcher, lc

__all__ = ["args", "launcher", "lc"]

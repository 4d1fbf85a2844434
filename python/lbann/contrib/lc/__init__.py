"""Named after Livermore Computing, for which the applications were written. Here it describes any machine."""

from lbann.contrib.lc import paths, systems

__all__ = ["paths", "systems"]

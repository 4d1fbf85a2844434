"""The launcher, as applications call it. What LBANN knows of each machine, weft takes from its site profile."""

from lbann.contrib.lc.paths import has_data_sets
from lbann.launcher import make_batch_script, run

__all__ = ["compute_center", "make_batch_script", "run"]


def compute_center() -> str:
    """Scripts ask this to find their data: "lc" where `lc.paths` has it, and otherwise "unknown"."""
    return "lc" if has_data_sets() else "unknown"

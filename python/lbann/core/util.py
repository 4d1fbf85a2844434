"""Helpers for the keywords of layers."""

from lbann._fields import refuse_unknown

_GROUPS = [f"{axis}_groups" for axis in ("sample", "depth", "height", "width", "channel", "filter")]


def get_parallel_strategy_args(**groups: int) -> dict[str, int]:
    """Returns a `parallel_strategy`, in which each axis that is not named has one group."""
    refuse_unknown("get_parallel_strategy_args", groups, _GROUPS)
    return dict.fromkeys(_GROUPS, 1) | groups

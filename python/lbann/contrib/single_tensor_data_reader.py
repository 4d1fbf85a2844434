"""A module for the `python` reader. It serves the rows of data.npy in the job's work directory."""

import functools
from typing import Any

import numpy as np


@functools.cache
def _rows() -> Any:
    return np.load("data.npy")


def get_sample(index: int) -> Any:
    return _rows()[index]


def num_samples() -> int:
    return len(_rows())


def sample_dims() -> Any:
    return _rows().shape[1:]

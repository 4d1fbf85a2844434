#!/usr/bin/env python3
"""Times building an unrolled LSTM of 100,000 layers with the package lbann, and checking and writing its experiment."""

import tempfile
import time
from pathlib import Path

import lbann

LAYERS, SIZE = 100_000, 64


def build() -> lbann.Model:
    # Constants in place of inputs, so that the export knows every shape and checks it.
    x, cell = lbann.Constant(value=1, num_neurons=SIZE), lbann.modules.LSTMCell(SIZE)
    state: tuple[lbann.Layer, lbann.Layer] = (lbann.Constant(num_neurons=SIZE), lbann.Constant(num_neurons=SIZE))
    while lbann.Layer.global_count < LAYERS:
        _, state = cell(x, state)
    return lbann.Model(1, objective_function=lbann.L2Norm2(state[0]))


def main() -> None:
    start = time.perf_counter()
    model = build()
    built = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        lbann.proto.save_prototext(Path(folder, "experiment.prototext"), model=model)
    end = time.perf_counter()
    print(f"{len(model.layers):,} layers: {built - start:.2f} s to build, {end - built:.2f} s to check and export")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Draws the solutions that `build/bin/fno FILE` writes."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib import pyplot


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("solutions", type=Path)
    parser.add_argument("picture", type=Path, help="such as docs/pictures/fno.svg")
    args = parser.parse_args()
    table = np.genfromtxt(args.solutions, delimiter=",", names=True)
    samples = np.unique(table["sample"])
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "weft", "font.family": "sans-serif"})
    figure, panels = pyplot.subplots(1, len(samples), figsize=(9, 3), sharey=True, layout="constrained")
    for sample, panel in zip(samples, panels, strict=True):
        rows = table[table["sample"] == sample]
        panel.plot(rows["x"], rows["initial"], color="0.7", label="Initial state")
        panel.plot(rows["x"], rows["final"], color="tab:blue", linewidth=3, label="Exact solution")
        panel.plot(rows["x"], rows["predicted"], "--", color="tab:orange", label="Prediction on the finer grid")
        panel.set(xlabel="x", xlim=(0, 1), xticks=[0, 0.5, 1])
    panels[0].set(ylabel="u")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(args.picture, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()

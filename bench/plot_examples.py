#!/usr/bin/env python3
"""Draws the table that one of the examples of docs/physics.md has written."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import pyplot

EXACT: dict[str, Any] = {"color": "tab:blue", "linewidth": 3}
LEARNED: dict[str, Any] = {"color": "tab:orange", "linestyle": "--"}


def draw_burgers(table: Any, figure: Any) -> None:
    whole, *panels = figure.subplots(1, 4, width_ratios=[1.6, 1, 1, 1])
    grid = table["predicted"].reshape(len(np.unique(table["t"])), -1)
    image = whole.imshow(grid, extent=(-1, 1, 0, 1), origin="lower", aspect="auto", cmap="RdBu_r", interpolation="none")
    whole.set(xlabel="x", ylabel="t", title="Predicted u")
    figure.colorbar(image, ticks=[-0.5, 0, 0.5])
    for time, panel in zip([0.25, 0.5, 1], panels, strict=True):
        rows = table[np.isclose(table["t"], time)]
        panel.plot(rows["x"], rows["exact"], label="Exact solution", **EXACT)
        panel.plot(rows["x"], rows["predicted"], label="Prediction", **LEARNED)
        panel.set(xlabel="x", title=f"t = {time}", ylim=(-1.1, 1.1), yticks=[-1, 0, 1])


def draw_force_field(table: Any, figure: Any) -> None:
    panel, rows = figure.subplots(), table[::5]
    panel.plot(rows["time"], rows["true"], label="True potential energy", **EXACT)
    panel.plot(rows["time"], rows["learned"], label="Learned potential energy", **LEARNED)
    panel.plot(rows["time"], rows["learned"] + rows["kinetic"], color="0.3", label="Learned plus kinetic energy")
    panel.set(xlabel="Time", ylabel="Change since the start")


def draw_fno(table: Any, figure: Any) -> None:
    samples = np.unique(table["sample"])
    panels = figure.subplots(1, len(samples), sharey=True)
    for sample, panel in zip(samples, panels, strict=True):
        rows = table[table["sample"] == sample]
        panel.plot(rows["x"], rows["initial"], color="0.7", label="Initial state")
        panel.plot(rows["x"], rows["final"], label="Exact solution", **EXACT)
        panel.plot(rows["x"], rows["predicted"], label="Prediction on the finer grid", **LEARNED)
        panel.set(xlabel="x", xlim=(0, 1), xticks=[0, 0.5, 1])
    panels[0].set(ylabel="u")


DRAWINGS = {"burgers": draw_burgers, "force_field": draw_force_field, "fno": draw_fno}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", choices=DRAWINGS)
    parser.add_argument("table", type=Path)
    parser.add_argument("picture", type=Path, help="such as docs/pictures/fno.svg")
    args = parser.parse_args()
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "weft", "font.family": "sans-serif"})
    figure = pyplot.figure(figsize=(9, 3), layout="constrained")
    DRAWINGS[args.example](np.genfromtxt(args.table, delimiter=",", names=True), figure)
    with_curves = next(panel for panel in figure.axes if panel.lines)
    figure.legend(*with_curves.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(args.picture, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Compares examples/penguins.prototext with scikit-learn's MLP behind its usual preprocessing, on ten folds.

It needs pandas and scikit-learn. weft gets the rows as they are.
"""

import argparse
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

EXAMPLES, RESPONSE = Path(__file__).resolve().parent.parent / "examples", "body_mass_g"


def by_scikit_learn(known: Any, new: Any) -> Any:
    columns = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    model = TransformedTargetRegressor(
        make_pipeline(columns, MLPRegressor(random_state=0)), transformer=StandardScaler()
    )
    return model.fit(known.drop(columns=RESPONSE), known[RESPONSE]).predict(new)


def by_weft(known: Any, new: Any, weft: Path) -> Any:
    with tempfile.TemporaryDirectory() as name:
        folder, experiment = Path(name), EXAMPLES / "penguins.prototext"
        known.to_csv(folder / "penguins.csv", index=False)
        new.to_csv(folder / "new.csv", index=False)
        for words in (
            ["train", "--save_weights=w.safetensors"],
            ["predict", "--weights=w.safetensors", "--input=new.csv", "-o", "guesses.npy"],
        ):
            subprocess.run([weft, words[0], experiment, *words[1:]], cwd=folder, capture_output=True, check=True)
        return np.load(folder / "guesses.npy").ravel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weft", type=Path, default=Path("build/bin/weft"))
    weft = parser.parse_args().weft.resolve()
    warnings.simplefilter("ignore")
    table = pd.read_csv(EXAMPLES / "penguins.csv")
    misses: dict[str, list[float]] = {"scikit-learn": [], "weft": []}
    for rows, held_out in KFold(10, shuffle=True, random_state=0).split(table):
        known, new, truth = (
            table.iloc[rows],
            table.iloc[held_out].drop(columns=RESPONSE),
            table[RESPONSE].iloc[held_out],
        )
        misses["scikit-learn"].extend(by_scikit_learn(known, new) - truth)
        misses["weft"].extend(by_weft(known, new, weft) - truth)
    for name, values in misses.items():
        print(f"{name}: mean error {np.abs(values).mean():.0f} g, RMS {np.sqrt(np.square(values).mean()):.0f} g")


if __name__ == "__main__":
    main()

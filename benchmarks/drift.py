"""How often `drift` names a column: `python benchmarks/drift.py [SUITE ...]`.

Each data set is split at random into training rows and new rows, in several sizes. The new rows
are left as they are, or resampled to other class shares, or one numeric column of them is shifted
by half of its standard deviation. Only the last is drift.
"""

import sys
import warnings

import numpy as np
import pandas as pd
import suites

import bayesnb as bnb

SPLITS = [(0.5, 0.5), (0.8, 0.2), (0.1, 0.9), (0.9, 0.02)]  # shares of training and new rows
REPEATS = 3
MIN_TRAINING_ROWS = 30
MIN_NEW_ROWS = 5


def trials(X, y, groups, rng):
    units = np.arange(len(y)) if groups is None else pd.factorize(groups)[0]
    for training_share, new_share in SPLITS * REPEATS:
        place = rng.random(units.max() + 1)[units]
        train, new = np.flatnonzero(place < training_share), np.flatnonzero(place > 1 - new_share)
        if len(train) < MIN_TRAINING_ROWS or len(new) < MIN_NEW_ROWS or len(set(y[train])) < 2:
            continue
        if groups is None:
            model = bnb.NaiveBayes().fit(X.iloc[train], y[train])
        else:
            model = bnb.CalibratedNaiveBayes(dependence=False, random_state=0)
            model.fit(X.iloc[train], y[train], groups=units[train])
        new = new[np.isin(y[new], model.classes_)]
        yield "same population", names_any(model, X.iloc[new])

        keep = rng.permutation(np.geomspace(0.15, 1, y.max() + 1))
        if len(resampled := new[rng.random(len(new)) < keep[y[new]]]):
            yield "other class shares", names_any(model, X.iloc[resampled])

        numeric = [name for name in X.select_dtypes("number") if X[name].nunique() > 10]
        if numeric and min(len(train), len(new)) >= 200:
            name = rng.choice(numeric)
            shifted = X.iloc[new].assign(**{name: X[name].iloc[new] + X[name].std() / 2})
            drifted = bnb.diagnostics.drift(model, shifted)["drifted"]
            yield "shifted column", drifted.get(name, False)
            yield "another beside it", drifted.drop(name, errors="ignore").any()


def names_any(model, X):
    return bnb.diagnostics.drift(model, X)["drifted"].any()


def main(names):
    warnings.simplefilter("ignore", bnb.Notice)
    rng, results = np.random.default_rng(0), []
    for suite in names:
        for path in suites.paths(*suites.PATTERNS[suite]):
            for case, named in trials(*suites.read(path), rng):
                results.append((suite, path.name.split(".")[0], case, named))
    if not results:
        return
    table = pd.DataFrame(results, columns=["suite", "data", "case", "named"])
    print(table.pivot_table("named", "data", "case").astype(float).round(2).to_string())
    print(table.groupby(["suite", "case"])["named"].agg(["sum", "size", "mean"]).round(3))


if __name__ == "__main__":
    main(sys.argv[1:] or ["tables", "corpora", "grouped"])

"""The data sets in the folder `BAYESNB_DATA`, whose label is the column `class`."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, StratifiedShuffleSplit

SMALLEST_CLASS = 10
MAX_TABLE_ROWS = 4000
TINY_ROWS = 40
PATTERNS = {
    "tables": ["tabular/*.csv"],
    "corpora": ["text/*.csv"],
    "grouped": ["grouped/*.csv"],
    "large": ["tabular/adult.csv", "tabular/letter.csv", "large/*.csv.gz"],
    "wide": ["wide/*.csv.gz"],
    "tiny": ["tabular/*.csv"],
    "dated": ["dated/*.csv.gz"],
}


def paths(*patterns):
    """The files that match; none, and a line that says so, if the folder is not set."""
    if not (folder := os.environ.get("BAYESNB_DATA")):
        print(f"Skipped {', '.join(patterns)}: set BAYESNB_DATA to run it", file=sys.stderr)
        return []
    return [path for pattern in patterns for path in sorted(Path(folder).glob(pattern))]


def is_corpus(X):
    return X.shape[1] == 1 and X.dtypes.iloc[0].kind == "O"


def read(path, target="class", most=None):
    """The features, the coded labels, and the column `group` if there is one."""
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""]).dropna(subset=target)
    features = frame.columns.drop([target, "group"], errors="ignore")
    if corpus := is_corpus(frame[features]):  # a repeated text would be in two folds
        frame = frame.fillna("").drop_duplicates(features[0])
    frame = frame[frame.groupby(target)[target].transform("size") >= SMALLEST_CLASS]
    if most and not corpus and len(frame) > most:
        frame = frame.sample(most, random_state=0)
    return frame[features], np.unique(frame[target], return_inverse=True)[1], frame.get("group")


def folds(y, groups=None):
    kind = StratifiedKFold if groups is None else StratifiedGroupKFold
    return list(kind(5, shuffle=True, random_state=0).split(y, y, groups))


def splits(suite, X, y, groups):
    """The training and test rows. A table with a class under a tenth is not in the tiny suite."""
    if suite == "dated":
        return [np.split(np.argsort(X["date"].to_numpy(), kind="stable"), [len(y) * 3 // 4])]
    if suite == "tiny":
        if np.bincount(y).min() < len(y) / 10:
            return []
        sizes = {"train_size": TINY_ROWS, "test_size": min(1000, len(y) - TINY_ROWS)}
        return list(StratifiedShuffleSplit(5, **sizes, random_state=0).split(y, y))
    return folds(y, groups)[: 1 if suite == "large" else 5]

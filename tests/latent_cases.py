"""Published and simulated data whose classes nobody has labelled."""

import numpy as np
import pandas as pd

import bayesnb as bnb

# Seven pathologists' ratings of 118 slides: Holmquist and others (1967), as in Agresti (2002).
_SLIDES = {
    "0000000": 34, "0000100": 2, "0100000": 6, "0100001": 1, "0100100": 4, "0100101": 5,
    "1000000": 2, "1010101": 1, "1100000": 2, "1100001": 1, "1100100": 2, "1100101": 7,
    "1100111": 1, "1101001": 1, "1101101": 2, "1101111": 3, "1110101": 13, "1110111": 5,
    "1111101": 10, "1111111": 16,
}  # fmt: skip
RATINGS = pd.DataFrame([list(map(int, pattern)) for pattern in _SLIDES], columns=list("ABCDEFG"))
SLIDES = np.array(list(_SLIDES.values()))

# Two tests for Strongyloides, and the experts' priors: Joseph, Gyorkos and Coupal (1995).
RESULTS = pd.DataFrame({"stool": [1, 1, 0, 0], "serology": [1, 0, 1, 0]})
REFUGEES = np.array([38, 2, 87, 35])
EXPERTS = bnb.Prior(
    "Beta",
    alpha=pd.DataFrame({"stool": [4.44, 3.75], "serology": [21.96, 1.76]}, ["ill", "well"]),
    beta=pd.DataFrame({"stool": [13.31, 71.25], "serology": [5.49, 4.1]}, ["ill", "well"]),
)


def raters(items, rng):
    """Ten raters, each of whom sees a third of the items, and the log likelihood of the truth."""
    truth = rng.integers(3, size=items)
    skill = np.linspace(0.4, 0.95, 10)
    confusion = np.where(np.eye(3), skill[:, None, None], (1 - skill[:, None, None]) / 2)
    wrong = rng.random((items, 10)) > skill
    votes = (truth[:, None] + wrong * rng.integers(1, 3, (items, 10))) % 3
    seen = rng.random((items, 10)) < 1 / 3
    oracle = (np.log(confusion[np.arange(10), votes]) * seen[..., None]).sum(axis=1)
    return pd.DataFrame(votes).where(seen).add_prefix("rater "), truth, oracle


def results_of(chances, shares, rows, rng):
    """Yes-or-no results, with the `chances` of each in the shape (classes, tests)."""
    truth = rng.choice(len(shares), rows, p=shares)
    results = rng.random((rows, np.shape(chances)[1])) < np.asarray(chances)[truth]
    return pd.DataFrame(results.astype(int)).add_prefix("test "), truth

"""How often 90% intervals hold the true probability, and 90% sets the label, in simulations.

    python benchmarks/intervals.py [REPEATS]

Two Gaussian classes share a covariance over 8 equally correlated columns, and their means differ
by 0.6 standard deviations in each. Every repeat fits on new rows and predicts 300 more.
"""

import sys
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesnb as bnb

COLUMNS, SHIFT = 8, 0.6


def simulate(rows, correlation, share, rng):
    """Features, labels, and the true probability of the second class."""
    cov, shift = correlation + (1 - correlation) * np.eye(COLUMNS), np.full(COLUMNS, SHIFT)
    y = rng.binomial(1, share, rows)
    X = np.outer(y, shift) + rng.multivariate_normal(np.zeros(COLUMNS), cov, rows)
    log_odds = np.log(share / (1 - share)) + (X - shift / 2) @ np.linalg.solve(cov, shift)
    return X, y, expit(log_odds)


def repeat(correlation, rows, share, rng):
    X, y, _ = simulate(rows, correlation, share, rng)
    new, labels, truth = simulate(300, correlation, share, rng)
    models = {"posterior": bnb.BayesianNaiveBayes, "calibrated": bnb.CalibratedNaiveBayes}
    found = {}
    for name, make in models.items():
        model = make(draws=250, random_state=rng).fit(X, y)
        lower, upper = model.predict_interval(new).sel(label=1).values.T
        found[name] = np.mean((lower <= truth) & (truth <= upper))
    return found | {
        "width": np.mean(upper - lower),
        "sets": model.predict_set(new)[np.arange(len(new)), labels].mean(),
        "accuracy": model.score(new, labels),
    }


if __name__ == "__main__":
    repeats, rng = int(sys.argv[1]) if sys.argv[1:] else 20, np.random.default_rng(0)
    results = {
        setting: pd.DataFrame([repeat(*setting, rng) for _ in range(repeats)]).mean()
        for setting in product([0, 0.4, 0.8], [100, 500, 2000], [0.5, 0.2])
    }
    table = pd.DataFrame(results).T.rename_axis(["correlation", "rows", "share"])
    print(table.to_string(float_format="{:.2f}".format))

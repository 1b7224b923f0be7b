"""Prediction from a user's likelihood, beside SciPy on the same densities.

Run `python benchmarks/likelihood.py`. Each model predicts 10,000 rows at 1,000 draws.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import stats
from scipy.special import logsumexp, softmax

import bayesnb as bnb

ROWS = 10_000
DRAWS = 1000


def censored(x: Any, label: Any) -> None:
    level = pm.Normal("level", 0, 5, dims="label")
    noise = pm.HalfNormal("noise", 2, dims="label")
    pm.Censored("a", pm.Normal.dist(level[label], noise[label]), None, 2, observed=x["a"])


def censored_in_scipy(X: pd.DataFrame, level: Any, noise: Any) -> np.ndarray:
    a = X["a"].to_numpy()[:, None, None]
    return np.where(a < 2, stats.norm.logpdf(a, level, noise), stats.norm.logsf(2, level, noise))


def regression(x: Any, label: Any) -> None:
    level = pm.Normal("level", 0, 5, dims="label")
    noise = pm.HalfNormal("noise", 2, dims="label")
    pm.Normal("a", level[label] + 0.5 * x["b"], noise[label], observed=x["a"])


def regression_in_scipy(X: pd.DataFrame, level: Any, noise: Any) -> np.ndarray:
    a, b = X.to_numpy().T[..., None, None]
    return stats.norm.logpdf(a, level + 0.5 * b, noise)


def multivariate(x: Any, label: Any) -> None:
    level = pm.Normal("level", 0, 5, dims="label")
    cov = pm.HalfNormal("noise", 2, dims="label")[:, None, None] * np.eye(2) + 0.5
    both = pm.math.stack([x["a"], x["b"]], axis=1)
    pm.MvNormal("both", level[label, None] * np.ones(2), cov[label], observed=both)


def multivariate_in_scipy(X: pd.DataFrame, level: Any, noise: Any) -> np.ndarray:
    densities = [
        stats.multivariate_normal.logpdf(X.to_numpy(), [mean, mean], variance * np.eye(2) + 0.5)
        for mean, variance in zip(level.ravel(), noise.ravel(), strict=True)
    ]
    return np.transpose(densities).reshape(len(X), *level.shape)


def timed(work: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def compare(function: Callable[..., None], in_scipy: Callable[..., np.ndarray]) -> None:
    rng = np.random.default_rng(0)
    y = np.arange(ROWS) % 2
    X = pd.DataFrame({"a": np.minimum(rng.normal(y), 2), "b": rng.normal(size=ROWS)})
    model = bnb.BayesianNaiveBayes(
        bnb.Likelihood(function), class_prior=[0.5, 0.5], draws=DRAWS // 2, chains=2, random_state=0
    ).fit(X[:200], y[:200])
    posterior: xr.Dataset = model.idata_["posterior"]
    level, noise = (posterior[name].values.reshape(DRAWS, 2) for name in ("level", "noise"))
    ours, found = timed(lambda: model.predict_proba(X))
    theirs, expected = timed(lambda: softmax(logsumexp(in_scipy(X, level, noise), axis=1), axis=1))
    alone, _ = timed(lambda: in_scipy(X, level, noise))
    np.testing.assert_allclose(found, expected, atol=1e-9)
    print(
        f"{function.__name__}: {ours:.2f} s, which is {ours / alone:.2f} of SciPy's time for the "
        f"densities, and {ours / theirs:.2f} of that for the probabilities"
    )


if __name__ == "__main__":
    compare(censored, censored_in_scipy)
    compare(regression, regression_in_scipy)
    compare(multivariate, multivariate_in_scipy)

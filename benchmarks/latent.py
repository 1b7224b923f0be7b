"""Latent classes: their speed beside StepMix, and the calibration of their posterior.

    python benchmarks/latent.py [speed] [coverage] [ranks] [--repeats N]

StepMix is an optional peer, which `pip install stepmix` brings. Each simulation samples once for
each repeat, and so takes some minutes.
"""

import argparse
import time
import warnings
from importlib.util import find_spec

import numpy as np
import pandas as pd
from scipy.stats import kstest

import bayesnb as bnb

SHORT = {"draws": 400, "chains": 1, "sample_kwargs": {"tune": 300}}


def answers(shares, chances, rows, rng):
    truth = rng.choice(len(shares), rows, p=shares)
    return 1 * (rng.random((rows, chances.shape[1])) < chances[truth])


def seconds(fit, X):
    start = time.perf_counter()
    fit(X)
    return time.perf_counter() - start


def speed(_):
    """Time 100,000 rows of 10 yes-or-no columns in 3 classes, once the sampler is compiled."""
    rng = np.random.default_rng(0)
    chances = rng.uniform(0.1, 0.9, (3, 10))
    first, second = (answers([0.5, 0.3, 0.2], chances, 100_000, rng) for _ in range(2))
    fit = bnb.LatentClassModel(classes=3, random_state=0).fit
    print(f"first fit: {seconds(fit, first):.1f} s")
    ours = seconds(fit, second)
    print(f"on other rows: {ours:.1f} s")
    if not find_spec("stepmix"):
        print("Skipped the peer: install stepmix to run it")
        return
    from stepmix.stepmix import StepMix

    peer = StepMix(3, measurement="binary", n_init=10, random_state=0, progress_bar=0)
    theirs = seconds(peer.fit, second)
    print(f"StepMix, 10 restarts: {theirs:.1f} s, so bayesnb is {theirs / ours:.1f} times as fast")


def coverage(repeats):
    """Count how often 90% intervals hold the truth, from 40 labelled and 1,000 unlabelled rows."""
    rng = np.random.default_rng(0)
    truth = {"class_prob[1]": 0.35} | {f"mu[{k}, {j}]": 1.2 * k for k in (0, 1) for j in range(3)}
    truth = pd.Series(truth)
    held = {"LatentClassModel": [], "unlabelled=": []}
    for seed in range(repeats):
        y = 1 * (rng.random(1040) < 0.35)
        X = rng.normal(1.2 * y[:, None], size=(1040, 3))
        known = np.where(np.arange(1040) < 40, y, np.nan)
        latent = bnb.LatentClassModel(random_state=seed, **SHORT).fit(X, known)
        bayesian = bnb.BayesianNaiveBayes(random_state=seed, **SHORT)
        bayesian.fit(X[:40], y[:40], unlabelled=X[40:])
        for name, model in zip(held, (latent, bayesian), strict=True):
            summary = model.summary().loc[truth.index]
            held[name].append(truth.between(summary["lower"], summary["upper"]))
    for name, hits in held.items():
        share = pd.DataFrame(hits).mean()
        print(f"{name}: prevalence {share.iloc[0]:.2f}, class means {share.iloc[1:].mean():.2f}")


def ranks(repeats):
    """Simulation-based calibration (Talts and others, 2018), for four tests on 200 people."""
    rng = np.random.default_rng(0)
    alpha = pd.Series({"ill": 8, "well": 2})
    beta = pd.Series({"ill": 2, "well": 8})
    family = bnb.Bernoulli(p=bnb.Prior("Beta", alpha=alpha, beta=beta))
    settings = {"classes": ["ill", "well"], "class_prior": bnb.Dirichlet(4), **SHORT}
    quantiles = []
    for seed in range(repeats):
        shares = rng.dirichlet([4, 4])
        chances = rng.beta(alpha, beta, (4, 2)).T
        model = bnb.LatentClassModel(family, random_state=seed, **settings)
        posterior = model.fit(answers(shares, chances, 200, rng)).idata_["posterior"]
        below = (posterior["p"].values < chances).mean(axis=(0, 1))
        quantiles.append([(posterior["class_prob"].values[..., 0] < shares[0]).mean(), *below.flat])
    pvalues = [kstest(column, "uniform").pvalue for column in np.transpose(quantiles)]
    print("p-values of uniform ranks, for the prevalence and the 8 chances:", np.round(pvalues, 2))


if __name__ == "__main__":
    checks = {check.__name__: check for check in (speed, coverage, ranks)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", default=["speed"], help=", ".join(checks))
    parser.add_argument("--repeats", type=int, default=60)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.checks:
        checks[name](arguments.repeats)

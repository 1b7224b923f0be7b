"""Contrasts, row densities, a user's own draws, and scores that ArviZ compares."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from family_cases import CASES, UNCOMPILED
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

import bayesnb as bnb
from bayesnb.inference.compat import group_of, to_arviz

y = np.repeat(["case", "control"], [20, 40])
X = pd.DataFrame({"age": np.random.default_rng(0).normal(np.where(y == "case", 60, 50), 8)})
FLAT = bnb.Gaussian(bnb.NormalInverseGamma(0, 1e-9, 1e-9, 1e-9), shared_variance=True)


def test_a_contrast_under_a_flat_prior_is_students_interval():
    model = bnb.BayesianNaiveBayes(FLAT, draws=10_000, random_state=0).fit(X, y)
    test = stats.ttest_ind(X["age"][:20], X["age"][20:])
    contrast = model.contrast("case", "control").loc["mu[age]"]
    assert_allclose(contrast[["lower", "upper"]], test.confidence_interval(0.9), atol=0.2)
    assert contrast["prob_greater"] == pytest.approx(1 - test.pvalue / 2, abs=0.01)
    with pytest.raises(ValueError, match="two different classes"):
        model.contrast("case", "case")


@pytest.mark.filterwarnings("ignore:column 'age' is mostly far outside")
def test_a_rows_density_is_the_mixture_of_the_classes():
    by_class = X["age"].groupby(y)
    densities = stats.norm.logpdf(X, by_class.mean(), by_class.std(ddof=0))
    expected = logsumexp(densities, b=[1 / 3, 2 / 3], axis=1)
    assert_allclose(bnb.NaiveBayes().fit(X, y).score_samples(X), expected)

    ages = np.linspace(-20, 130, 1500)
    log_density = bnb.BayesianNaiveBayes().fit(X, y).score_samples(pd.DataFrame({"age": ages}))
    assert np.trapezoid(np.exp(log_density), ages) == pytest.approx(1, abs=1e-4)


@pytest.fixture
def exact():
    return bnb.BayesianNaiveBayes(draws=300, chains=2, random_state=0).fit(X, y)


def test_own_variables_and_divergences_survive_saving(exact, tmp_path):
    posterior = group_of(exact.idata_, "posterior")
    posterior = posterior.assign(gap=posterior["mu"].diff("label").squeeze(drop=True))
    sample_stats = xr.Dataset({"diverging": posterior["gap"].draw + 0 * posterior["gap"] < 5})
    with pytest.warns(bnb.Notice, match="10 divergen"):
        own = exact.with_posterior(to_arviz({"posterior": posterior, "sample_stats": sample_stats}))
    own.save(tmp_path / "model.nc")
    loaded = bnb.load(tmp_path / "model.nc")
    assert_allclose(group_of(loaded.idata_, "posterior")["gap"], posterior["gap"])
    assert group_of(loaded.idata_, "sample_stats")["diverging"].sum() == 10


def test_draws_from_another_likelihood_point_to_likelihood(exact):
    posterior = group_of(exact.idata_, "posterior")
    with pytest.warns(bnb.Notice, match=r"bayesnb\.Likelihood\(function\)"):
        exact.with_posterior(to_arviz({"posterior": posterior.assign(mu=posterior["mu"] + 15)}))


def test_a_frequency_table_is_compared_like_its_rows():
    cells = pd.DataFrame({"test": list("ppnn"), "sign": list("ynyn")}).loc[[0, 1, 2, 3] * 2]
    labels = np.repeat(["ill", "well"], 4)
    counts = np.array([60, 25, 10, 5, 8, 22, 50, 120])
    repeated = np.repeat(np.arange(8), counts)
    tables = []
    for data in ((cells, labels, counts), (cells.iloc[repeated], labels[repeated])):
        features = {"both": None, "one": {"sign": bnb.Ignore()}}
        scores = {
            name: bnb.BayesianNaiveBayes(f).fit(*data).loo(*data) for name, f in features.items()
        }
        tables.append(az.compare(scores)[["se", "dse"]].astype(float))
    assert_allclose(*tables, rtol=0.02)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the posterior may be wrong")
def test_a_distribution_has_its_predictive_checks():
    waits, labels = CASES["weibull"].data(gaps=False)
    model = bnb.BayesianNaiveBayes(CASES["weibull"].family, random_state=0, **UNCOMPILED)
    checked = model.fit(waits, labels).to_arviz(waits, labels)
    replicated = group_of(checked, "posterior_predictive")["x"]
    assert float(replicated.median()) == pytest.approx(np.median(waits), rel=0.3)

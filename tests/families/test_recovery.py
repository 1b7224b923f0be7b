"""The families find known parameters, agree with peers, and know their support."""

import numpy as np
import pandas as pd
import pytest
from family_cases import CASES, UNCOMPILED, WEIBULL
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import ComplementNB

import bayesnb as bnb

Y = np.arange(6000) % 2
KNOWN = {
    "log-normal": (
        bnb.LogNormal(),
        lambda r: r.lognormal(3 + Y, 0.5 + Y),
        {"mu": [3, 4], "sigma": [0.5, 1.5]},
    ),
    "gamma": (
        bnb.Gamma(),
        lambda r: r.gamma(0.5 + 40 * Y, 1e-4),
        {"mu": [5e-5, 40.5e-4], "alpha": [0.5, 40.5]},
    ),
    "negative binomial": (
        bnb.NegativeBinomial(),
        lambda r: r.poisson(r.gamma(0.7 + 3 * Y, 5)),
        {"mu": [3.5, 18.5], "alpha": [0.7, 3.7]},
    ),
    "hurdle": (
        bnb.Hurdle(bnb.Poisson()),
        lambda r: (1 + r.poisson(2 + Y)) * (r.random(len(Y)) > 0.3 + 0.4 * Y),
        {"p_zero": [0.3, 0.7], "rate": [2, 3]},
    ),
    "mixture": (
        bnb.GaussianMixture(2),
        lambda r: r.normal(np.where(r.random(len(Y)) < 0.2, -100, 50 + Y), 1 + Y),
        {"w": [[0.2, 0.8]] * 2, "mu": [[-100, 50], [-100, 51]], "sigma": [[1, 1], [2, 2]]},
    ),
    "ordinal": (
        bnb.Ordinal(),
        lambda r: np.where(
            Y, r.choice(3, len(Y), p=[0.5, 0.1, 0.4]), r.choice(3, len(Y), p=[0.2, 0.7, 0.1])
        ),
        {"level_prob": [[0.2, 0.7, 0.1], [0.5, 0.1, 0.4]]},
    ),
}


@pytest.mark.parametrize("name", KNOWN)
@pytest.mark.filterwarnings("ignore:column .* alone tells the class")
def test_known_parameters_are_recovered(name):
    family, generate, truth = KNOWN[name]
    X = generate(np.random.default_rng(0))[:, None]
    posterior = bnb.BayesianNaiveBayes(family, random_state=0).fit(X, Y).idata_["posterior"]
    for parameter, values in truth.items():
        draws = posterior[parameter].squeeze()
        mean, sd = draws.mean(["chain", "draw"]).values, draws.std(["chain", "draw"]).values
        assert (np.abs(mean - values) < 4 * sd).all()
        assert (sd < 0.1 * np.abs(values)).all()


def test_the_gamma_posterior_is_that_of_a_fine_grid():
    x, family = np.array([0.3, 1.1, 2.5, 0.8]), bnb.Gamma(mean=1, kappa=0.5, shape=2)
    model = bnb.BayesianNaiveBayes(family).fit(np.r_[x, 5, 7][:, None], [0, 0, 0, 0, 1, 1])
    alpha, rate = np.meshgrid(np.geomspace(0.02, 200, 400), np.geomspace(1e-3, 500, 400))
    log_prior = stats.norm.logpdf(np.log(alpha / 2)) + np.log(rate)
    log_prior += stats.gamma.logpdf(rate, alpha / 2 + 1, scale=2)
    weight = softmax(log_prior + stats.gamma.logpdf(x[:, None, None], alpha, scale=1 / rate).sum(0))
    expected = (weight * stats.gamma.pdf(3, alpha, scale=1 / rate)).sum()
    assert model.explain([[3.0]])[0, 1, 0] == pytest.approx(np.log(expected), abs=1e-4)


def test_a_distribution_has_scipys_estimate_and_its_own_names():
    x = np.random.default_rng(0).weibull(1.5 + Y[:2000]) * (300 + 200 * Y[:2000])
    X = pd.DataFrame({"wait": x, "age": np.arange(2000.0) % 7})
    point = bnb.NaiveBayes({"wait": WEIBULL}).fit(X, Y[:2000])
    fits = [stats.weibull_min(*stats.weibull_min.fit(x[k::2], floc=0)) for k in (0, 1)]
    found = point.explain(X[:20]).sel(term="wait")
    assert_allclose(found, np.transpose([fit.logpdf(x[:20]) for fit in fits]), atol=0.02)
    assembled = bnb.BayesianNaiveBayes({"wait": WEIBULL}).to_pymc(X[:20], Y[:20])
    assert {"alpha", "beta", "mu"} <= set(assembled.named_vars)


@pytest.mark.slow
def test_a_distribution_is_sampled_once_in_a_calibrated_fit(monkeypatch):
    from bayesnb.inference import compat

    runs, sample = [], compat.sample
    monkeypatch.setattr(compat, "sample", lambda *given: runs.append(1) or sample(*given))
    family = bnb.Distribution("Binomial", n=8, p=bnb.Prior("Beta", alpha=1, beta=1))
    X = np.random.default_rng(0).binomial(8, 0.3 + 0.4 * Y[:200])[:, None]
    model = bnb.CalibratedNaiveBayes(family, random_state=0, **UNCOMPILED).fit(X, Y[:200])
    assert len(runs) == 1
    assert_allclose(
        model.idata_["posterior"]["p"].mean(["chain", "draw"]), [[0.3], [0.7]], atol=0.04
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda p: bnb.Distribution("Weibul", alpha=p, beta=p), "did you mean 'Weibull'"),
        (lambda p: bnb.Distribution("Weibull", alpha=p), "does not take these arguments.*beta"),
        (lambda p: bnb.Distribution("Weibull", alpha=1, beta=2), "a Prior for some argument"),
        (lambda p: bnb.Hurdle(bnb.Text()), "a distribution of single numbers"),
        (lambda p: bnb.Ordinal(["a", "a"]), "each once"),
    ],
)
def test_a_wrong_setting_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        bnb.NaiveBayes(make(bnb.Prior("HalfNormal"))).fit([[1.0], [2.0]], [0, 1])


OUTSIDE = [
    ("log-normal", 0, r"Hurdle\(LogNormal"),
    ("gamma", -2, "Gaussian"),
    ("negative binomial", 2.5, "Gamma"),
    ("hurdle", -2, "Gaussian"),
    ("count hurdle", -1, "Gaussian"),
    ("ordinal", 7, "Categorical"),
    ("weibull", -2, "Gaussian"),
]


@pytest.mark.parametrize(("name", "value", "other"), OUTSIDE)
def test_a_value_outside_the_support(name, value, other):
    X, y = CASES[name].data(gaps=False)
    bad, blank = X.copy(), X.copy()
    bad.loc[12, "b"], blank.loc[12, "b"] = value, np.nan
    for kind in (bnb.NaiveBayes, bnb.BayesianNaiveBayes, bnb.CalibratedNaiveBayes)[
        : 1 if name == "weibull" else 3
    ]:
        with pytest.raises(ValueError, match=f"column 'b' has {value} in row 12.*{other}"):
            kind(CASES[name].family).fit(bad, y)
        model = kind(CASES[name].family).fit(X, y)
        with pytest.warns(bnb.Notice, match=f"column 'b' has {value}.*no evidence"):
            assert_allclose(model.predict_proba(bad), model.predict_proba(blank))


def test_an_order_is_taken_from_pandas_and_never_guessed():
    sizes, y = ["small", "medium", "large", "huge"], [0, 0, 0, 1, 1, 1]
    X = pd.DataFrame({"size": ["small", "small", "medium", "medium", "large", "large"]})
    with pytest.raises(ValueError, match=r"column 'size' has 'small'.*levels="):
        bnb.NaiveBayes(bnb.Ordinal()).fit(X, y)
    model = bnb.BayesianNaiveBayes(bnb.Ordinal()).fit(X.astype(pd.CategoricalDtype(sizes, True)), y)
    proba = model.predict_proba(pd.DataFrame({"size": sizes}))[:, 1]
    assert proba[0] < proba[1] < 0.6 < proba[3]


def test_the_complement_is_scikit_learns():
    texts, y = CASES["text"].data(rows=50, gaps=False)
    counts = CountVectorizer().fit_transform(texts.iloc[:, 0])
    expected = ComplementNB(alpha=0.5).fit(counts, y).predict_proba(counts)
    for kind, X in ((bnb.Multinomial, counts), (bnb.Text, texts)):
        family = kind(0.5, complement=True)
        assert_allclose(bnb.NaiveBayes(family).fit(X, y).predict_proba(X), expected)
        for bayesian in (bnb.BayesianNaiveBayes, bnb.CalibratedNaiveBayes):
            model = bayesian(family, draws=200, random_state=0).fit(X, y)
            drawn = model.predict_draws(X).mean(["chain", "draw"])
            assert np.abs(drawn - model.predict_proba(X)).mean() < 0.03
            assert model.score(X, y) > 0.7


def test_a_multivariate_normal_learns_without_a_complete_row():
    rng, cov = np.random.default_rng(0), np.array([[1, 0.8, 0.3], [0.8, 1, 0.5], [0.3, 0.5, 1]])
    X = rng.multivariate_normal(np.zeros(3), cov, len(Y)) + Y[:, None]
    # Which cell is missing depends on a cell that is there, so the others' own means are biased.
    lost = np.where(rng.random(len(Y)) < 0.3, 0, np.where(X[:, 0] > 0.5, 1, 2))
    X[np.arange(len(Y)), lost] = np.nan
    model = bnb.BayesianNaiveBayes(bnb.MultivariateGaussian(), random_state=0).fit(X, Y)
    mean = model.idata_["posterior"].mean(["chain", "draw"])
    assert_allclose(mean["mu"], [[0] * 3, [1] * 3], atol=0.08)
    assert_allclose(mean["cov"], [cov, cov], atol=0.1)


def test_a_column_that_one_batch_lacks_makes_its_rows_incomplete():
    X, y = CASES["multivariate"].data(rows=90)
    X.loc[:44, "b"] = np.nan
    make = bnb.BayesianNaiveBayes(bnb.MultivariateGaussian())
    expected = make.fit(X, y).predict_proba(X)
    assert_allclose(make.fit(X[:45], y[:45]).partial_fit(X[45:], y[45:]).predict_proba(X), expected)


def test_the_new_families_are_written_in_toml(tmp_path):
    (tmp_path / "spec.toml").write_text("""
    site = "ward"
    [[features]]
    columns = ["a"]
    family = "Hurdle"
    nonzero = { family = "Gamma", kappa = 1 }
    [[features]]
    columns = ["b"]
    family = "Ordinal"
    levels = ["low", "high"]
    [[features]]
    columns = ["c"]
    family = "Distribution"
    distribution = "Exponential"
    lam = { distribution = "HalfNormal" }
    """)
    model = bnb.BayesianNaiveBayes.from_spec(tmp_path / "spec.toml")
    assert model.site == "ward"
    assert list(model.features.values()) == [
        bnb.Hurdle(bnb.Gamma(kappa=1)),
        bnb.Ordinal(["low", "high"]),
        bnb.Distribution("Exponential", lam=bnb.Prior("HalfNormal")),
    ]

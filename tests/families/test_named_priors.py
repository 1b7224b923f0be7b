"""A prior's arguments are lined up by the names of classes, columns and levels."""

import pickle

import numpy as np
import pandas as pd
import pytest
from family_cases import CASES
from numpy.testing import assert_allclose, assert_array_equal

import bayesnb as bnb

CLASSES = ["ant", "bee", "cat"]
COLUMNS = ["km/h", "b", "c"]
VALUES = np.array([[1.0, 2.5, 4], [6, 3, 0.5], [2, 9, 7]])
TABLE = pd.DataFrame(VALUES, CLASSES, COLUMNS)
# Each labelled form, out of order, with the array that it stands for.
FORMS = {
    "table": (TABLE.iloc[::-1, [1, 2, 0]], VALUES),
    "turned table": (TABLE.T.iloc[::-1], VALUES),
    "classes": (TABLE["b"].iloc[::-1].to_dict(), VALUES[:, [1]]),
    "columns": (TABLE.loc["cat"].iloc[::-1], VALUES[2]),
}
FAMILIES = {
    "gaussian": lambda v: bnb.Gaussian(bnb.NormalInverseGamma(v, v, v, v)),
    "log-normal": lambda v: bnb.LogNormal(bnb.NormalInverseGamma(mean=v, kappa=20)),
    "multivariate": lambda v: bnb.MultivariateGaussian(bnb.NormalInverseWishart(v, 20)),
    "bernoulli": lambda v: bnb.Bernoulli(p=bnb.Prior("Beta", alpha=v, beta=2)),
    "categorical": bnb.Categorical,
    "histogram": lambda v: bnb.Histogram(3, alpha=v),
    "poisson": lambda v: bnb.Poisson(v, v),
    "multinomial": bnb.Multinomial,
    "gamma": lambda v: bnb.Gamma(mean=v, kappa=v, shape=v),
    "negative binomial": lambda v: bnb.NegativeBinomial(mean=v, kappa=v, shape=v),
    "count hurdle": lambda v: bnb.Hurdle(bnb.Poisson(v, 3)),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_names_give_what_arrays_in_order_give(name):
    X, y = CASES[name].data(gaps=False)
    for labelled, array in FORMS.values():
        for kind in (bnb.NaiveBayes, bnb.BayesianNaiveBayes):
            by_name = kind(FAMILIES[name](labelled)).fit(X, y)
            by_position = kind(FAMILIES[name](array)).fit(X, y)
            assert_allclose(by_name.predict_proba(X), by_position.predict_proba(X))
            assert "km/h" in str(by_name)


@pytest.mark.parametrize("name", ["bernoulli", "multinomial", "poisson", "gamma", "gaussian"])
def test_leaving_a_row_out_uses_the_prior_of_its_class(name):
    X, y = CASES[name].data(rows=16, gaps=False)
    model = bnb.BayesianNaiveBayes(FAMILIES[name](FORMS["table"][0]))
    left_out = model.fit(X, y).loo_proba(X, y)
    for row in range(4):
        model.fit(X.drop(index=row), np.delete(y, row))
        assert_allclose(left_out[row], model.predict_proba(X.loc[[row]])[0], atol=1e-4)


def test_a_multivariate_prior_by_class_and_by_columns():
    X, y = CASES["multivariate"].data(gaps=False)
    psi = X.cov()
    by_name = bnb.NormalInverseWishart(
        0, {"cat": 3, "ant": 1, "bee": 2}, {"cat": 9, "ant": 5, "bee": 7}, psi.iloc[::-1, [1, 0, 2]]
    )
    model = bnb.BayesianNaiveBayes(bnb.MultivariateGaussian(by_name)).fit(X, y)
    for position, (kappa, nu) in enumerate([(1, 5), (2, 7), (3, 9)]):
        alike = bnb.MultivariateGaussian(bnb.NormalInverseWishart(0, kappa, nu, psi.to_numpy()))
        expected = bnb.BayesianNaiveBayes(alike).fit(X, y).explain(X)
        assert_allclose(model.explain(X)[:, 1, position], expected[:, 1, position])
    left_out = model.loo_proba(X, y)[0]
    assert_allclose(left_out, model.fit(X[1:], y[1:]).predict_proba(X[:1])[0])


def test_a_stated_sensitivity_has_its_beta_posterior():
    X = pd.DataFrame({"test": [1, 1, 0, 0, 0, 1]})
    y = ["ill"] * 3 + ["well"] * 3
    prior = bnb.Prior("Beta", alpha={"well": 1, "ill": 18}, beta={"ill": 2, "well": 19})
    model = bnb.BayesianNaiveBayes(bnb.Bernoulli(p=prior), inference="exact").fit(X, y)
    assert_allclose(np.exp(model.explain(X[:1])[0, 1]), [20 / 23, 2 / 23])
    always_positive = model.fit(X.assign(test=1), y)
    assert_allclose(np.exp(always_positive.explain(X[:1])[0, 1]), [21 / 23, 4 / 23])


def test_levels_are_named_for_all_columns_or_for_one():
    X = pd.DataFrame({"first": list("uuvv"), "second": list("uvvv")})
    y = list("aabb")
    counts = pd.DataFrame({"v": [1, 2], "u": [5, 3], "second=u": [7, 9]}, index=["b", "a"])
    model = bnb.BayesianNaiveBayes(bnb.Categorical(level_prob=bnb.Dirichlet(counts))).fit(X, y)
    expected = [[(3 + 2) / 7, 5 / 8], [(9 + 1) / 13, 7 / 10]]
    assert_allclose(np.exp(model.explain(X[:1])[0, 1:]), expected)


def test_a_pymc_prior_gets_its_arguments_in_order():
    import pymc as pm

    X, y = CASES["gaussian"].data()
    family = bnb.StudentT(mu=bnb.Prior("Normal", mu=FORMS["table"][0], sigma=1e-6))
    mu = bnb.BayesianNaiveBayes(family).to_pymc(X, y)["mu"]
    assert_allclose(pm.draw(mu, mode="FAST_COMPILE"), VALUES, atol=1e-4)


@pytest.mark.parametrize(
    ("mean", "message"),
    [
        ({"ant": 1, "bee": 2, "kat": 3}, "unknown class 'kat'; did you mean 'cat'"),
        ({"ant": 1, "bee": 2}, "lacks the class 'cat'"),
        ({"km/h": 1, "b": 2}, "lacks the column 'c'"),
        ({"dog": 1}, "unknown names 'dog'"),
        (TABLE.rename(columns={"b": "d"}), "unknown column 'd'"),
        ({"ant": "high", "bee": 1, "cat": 2}, "give numbers only"),
    ],
)
def test_a_wrong_name_is_refused(mean, message):
    family = bnb.Gaussian(bnb.NormalInverseGamma(mean=mean))
    with pytest.raises(ValueError, match=message):
        bnb.BayesianNaiveBayes(family).fit(*CASES["gaussian"].data())


def test_names_that_could_be_either_are_refused_but_unnamed_values_go_by_position():
    X, y = np.random.default_rng(0).normal(size=(20, 2)), np.arange(20) % 2

    def fitted(mean):
        return bnb.BayesianNaiveBayes(bnb.Gaussian(bnb.NormalInverseGamma(mean, 5))).fit(X, y)

    with pytest.raises(ValueError, match="could be either the classes or the columns"):
        fitted({0: 1, 1: 2})
    assert_array_equal(fitted(pd.Series([1, 2])).predict_proba(X), fitted([1, 2]).predict_proba(X))


@pytest.mark.parametrize("kind", [bnb.BayesianNaiveBayes, bnb.CalibratedNaiveBayes])
def test_named_priors_are_saved_and_go_on_learning(kind, tmp_path):
    X, y = CASES["gaussian"].data(rows=120)
    labelled, array = FORMS["table"]
    by_position = kind(FAMILIES["gaussian"](array), random_state=0).fit(X[:80], y[:80])
    expected = by_position.partial_fit(X[80:], y[80:]).predict_proba(X)
    model = kind(FAMILIES["gaussian"](labelled), random_state=0).fit(X[:80], y[:80])
    model.save(tmp_path / "model.nc")
    for opened in (bnb.load(tmp_path / "model.nc"), pickle.loads(pickle.dumps(model))):
        assert_allclose(opened.partial_fit(X[80:], y[80:]).predict_proba(X), expected)


def test_a_specification_names_classes_too(tmp_path):
    (tmp_path / "spec.toml").write_text(
        '[features]\nfamily = "Bernoulli"\n'
        'p = { distribution = "Beta", alpha = { 1 = 18, 0 = 1 }, beta = { 0 = 19, 1 = 2 } }'
    )
    model = bnb.NaiveBayes.from_spec(tmp_path / "spec.toml").fit([[1], [0]], [1, 0])
    assert_allclose(model.predict_proba([[1]]), [[1 / 20, 19 / 20]])

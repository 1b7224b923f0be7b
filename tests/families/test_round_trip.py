"""PyMC's own functions are right on every family's draws, and its prior is the closed form's."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from family_cases import CASES, CONJUGATE
from numpy.testing import assert_allclose
from scipy.special import gammaln

import bayesnb as bnb
from bayesnb.classifiers.bayesian import labelled_rows
from bayesnb.inference.compat import group_of, to_arviz
from bayesnb.inference.coords import named_blocks

conjugate = pytest.mark.parametrize("name", CONJUGATE)


def quietly():
    """PyMC 5 writes into `compile_kwargs`, so each call gets its own."""
    return {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}


def fitted(name, rows=24, draws=6, gaps=True):
    X, y = CASES[name].data(rows=rows, gaps=gaps)
    model = bnb.BayesianNaiveBayes(CASES[name].fixed, draws=draws, chains=1, random_state=0)
    return model.fit(X, y), X, y


def totals(group):
    """Each draw's sum over all the variables of a group."""
    return sum(values.values.reshape(values.sizes["draw"], -1).sum(1) for values in group.values())


@conjugate
def test_the_log_likelihood_is_that_of_the_posterior_draws(name):
    model, X, y = fitted(name)
    computed = pm.stats.compute_log_likelihood(model.idata_, model=model.to_pymc(X, y), **quietly())
    block, (table, labels) = model._model.blocks[0], labelled_rows(model._model, X, y)
    data = block.encode(table)
    evidence = block.evidence_under(model._model.block_draws(0, 6), data)
    expected = evidence[np.arange(len(y)), :, :, labels.codes].sum(axis=(0, 1))
    expected += np.log(model.idata_["posterior"]["class_prob"].values[0][:, labels.codes]).sum(1)
    if block.holds_documents:  # PyMC sees the words in one of their orders
        expected -= gammaln(data.sum(axis=1) + 1).sum() - gammaln(data.data + 1).sum()
    assert_allclose(totals(group_of(computed, "log_likelihood")), expected, rtol=1e-7)


@conjugate
def test_the_pymc_prior_is_the_closed_form_one(name):
    """Draws of the closed-form prior have the moments that PyMC's own draws of its prior have."""
    model, X, y = fitted(name, rows=45)
    (each,) = named_blocks(model._model)
    family, rng = each.block.family, np.random.default_rng(0)
    ours = family.draw(family.posterior(each.prior, each.block.stats.zeros_like()), 1500, rng)
    generative = model.to_pymc(X, y)
    variables = [generative[variable] for variable in family.dims]
    theirs = pm.draw(variables, 500, random_seed=rng, mode="FAST_COMPILE")
    for variable, drawn in zip(family.dims, theirs, strict=True):
        for level in (0.2, 0.5, 0.8):
            below = (drawn <= np.quantile(ours[variable], level, axis=0)).mean(axis=0)
            varies = np.ptp(ours[variable], axis=0) > 0
            assert np.abs(below - level)[varies].max() < 0.11, variable


@conjugate
def test_the_log_prior_is_the_closed_form_one_but_for_the_jacobian(name):
    model, X, y = fitted(name)
    computed = pm.stats.compute_log_prior(model.idata_, model=model.to_pymc(X, y), **quietly())
    in_pymc = totals(group_of(computed, "log_prior").drop_vars("class_prob"))
    block, draws = model._model.blocks[0], model._model.block_draws(0, 6)
    assert np.isfinite(in_pymc).all()
    # These are sampled on a scale that is no linear function of the closed form's parameters.
    if not (name in ("gamma", "negative binomial", "hurdle", "ordinal") or "cov" in draws):
        assert np.ptp(in_pymc - block.family.log_prior(block.prior, draws)) < 1e-6


@conjugate
def test_replicated_data_come_from_the_posterior(name):
    """Every free variable is in `idata_`, and gives back the parameters that are there."""
    model, X, y = fitted(name)
    generative = model.to_pymc(X, y)
    posterior = group_of(model.idata_, "posterior")
    parameters = list(model._model.blocks[0].family.dims)
    free = posterior[[variable.name for variable in generative.free_RVs]]
    computed = [name for name in parameters if name not in free]
    observed = [variable.name for variable in generative.observed_RVs]
    replicated = pm.sample_posterior_predictive(
        to_arviz({"posterior": free}), generative, var_names=computed + observed, **quietly()
    )
    for variable in computed:
        assert_allclose(replicated["posterior_predictive"][variable], posterior[variable], 1e-6)
    assert set(model.summary().index.str.partition("[").get_level_values(0)) == {
        "class_prob",
        *parameters,
    }


@pytest.mark.filterwarnings("ignore:column 'pulse' alone tells the class")
def test_pymc_replicates_each_class_and_each_site():
    rng = np.random.default_rng(0)
    ward = rng.integers(4, size=400)
    y = rng.random(400) < np.array([0.1, 0.3, 0.6, 0.9])[ward]
    X = pd.DataFrame({"pulse": rng.normal(70 + 20 * y, 4), "ward": ward})
    model = bnb.BayesianNaiveBayes(site="ward", draws=40, chains=1, random_state=0).fit(X, y)
    generative = model.to_pymc(X, y)
    drawn = pm.sample_posterior_predictive(model.idata_, generative, random_seed=0, **quietly())
    drawn = group_of(drawn, "posterior_predictive")
    label, pulse, site = (drawn[name].values.ravel() for name in ("y", "x", "sites_x"))
    assert_allclose(pd.Series(pulse).groupby(label).mean(), [70, 90], atol=1)
    by_site = pd.Series(label).groupby(site).mean()
    assert_allclose(by_site, pd.Series(y).groupby(ward).mean(), atol=0.05)
    computed = pm.stats.compute_log_likelihood(model.idata_, model=generative, **quietly())
    evidence = model.idata_["posterior"]["site_evidence"].values[0][:, ward, y.astype(int)]
    expected = evidence + np.log(np.bincount(ward) / 400)[ward]
    assert_allclose(computed["log_likelihood"]["sites_x"][0], expected, atol=1e-8)

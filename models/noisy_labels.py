"""Learn from labels of which some are wrong.

A recorded label is the true one, or else, with a small probability, another at random. The true
labels are summed out, so NUTS sees only the parameters of the classifier and that probability.
"""

import numpy as np
import pymc as pm

import bayesnb as bnb

rng = np.random.default_rng(0)
truth = np.arange(300) % 3
X = rng.normal(truth[:, None] * [2, -2, 1], 1 + truth[:, None] * [0, 0, 0.3])
wrong = rng.random(len(truth)) < 0.25
recorded = (truth + wrong * rng.integers(1, 3, len(truth))) % 3

prior = bnb.NormalInverseGamma(mean=0, kappa=0.1, alpha=2, beta=2)
naive = bnb.BayesianNaiveBayes(bnb.Gaussian(prior), random_state=0).fit(X, recorded)

# With no rows, `to_pymc` gives the priors alone, to which any likelihood can be added.
with naive.to_pymc(X[:0], recorded[:0]) as model:
    error_rate = pm.Beta("error_rate", 2, 10)
    log_x = pm.logp(pm.Normal.dist(model["mu"], model["sigma"]), X[:, None]).sum(axis=-1)
    p_recorded = pm.math.where(recorded[:, None] == np.arange(3), 1 - error_rate, error_rate / 2)
    log_joint = pm.math.log(model["class_prob"] * p_recorded) + log_x
    pm.Potential("rows", pm.math.logsumexp(log_joint, axis=1).sum())
    # A mixture has a mode for each naming of its components, so start at the labelled one.
    # `mu_z` is `mu` in the prior's units, which here are the data's own.
    start = {"mu_z": naive.idata_["posterior"]["mu"].mean(["chain", "draw"]).values}
    idata = pm.sample(
        nuts_sampler="pymc", init="adapt_diag", initvals=start, cores=1, random_seed=0
    )

aware = naive.with_posterior(idata)

estimate = float(idata["posterior"]["error_rate"].mean())
log_loss = {
    name: -classifier.predict_log_proba(X)[np.arange(len(X)), truth].mean()
    for name, classifier in {"naive": naive, "aware": aware}.items()
}
print(f"Wrong labels: {wrong.mean():.0%}, estimated at {estimate:.0%}")
print("Log loss on the true labels: {naive:.2f} trusting them, {aware:.2f} not".format(**log_loss))

"""Learn from labels of which some are wrong.

A recorded label is the true one, or else, with a small probability, another at random. The true
labels are summed out, so NUTS sees only the parameters of the classifier and that probability.
"""

import numpy as np
import pymc as pm
from sklearn.datasets import load_iris

import bayesnb as bnb

X, truth = load_iris(return_X_y=True)
rng = np.random.default_rng(0)
wrong = rng.random(len(truth)) < 0.25
recorded = (truth + wrong * rng.integers(1, 3, len(truth))) % 3

naive = bnb.BayesianNaiveBayes(random_state=0).fit(X, recorded)

# With no rows, `to_pymc` gives the priors alone, to which any likelihood can be added.
with naive.to_pymc(X[:0], recorded[:0]) as model:
    error_rate = pm.Beta("error_rate", 2, 10)
    log_x = pm.logp(pm.Normal.dist(model["mu"], model["sigma"]), X[:, None]).sum(axis=-1)
    p_recorded = pm.math.where(recorded[:, None] == np.arange(3), 1 - error_rate, error_rate / 2)
    log_joint = pm.math.log(model["class_prob"] * p_recorded) + log_x
    pm.Potential("rows", pm.math.logsumexp(log_joint, axis=1).sum())
    # Chains that start at the same, unjittered point agree on which class is which.
    idata = pm.sample(random_seed=0, nuts_sampler="pymc", init="adapt_diag", chains=2, cores=1)

aware = naive.with_posterior(idata)

estimate = float(idata["posterior"]["error_rate"].mean())
log_loss = {
    name: -classifier.predict_log_proba(X)[np.arange(len(X)), truth].mean()
    for name, classifier in {"naive": naive, "aware": aware}.items()
}
print(f"Wrong labels: {wrong.mean():.0%}, estimated at {estimate:.0%}")
print("Log loss on the true labels: {naive:.2f} trusting them, {aware:.2f} not".format(**log_loss))

"""Learn from unlabelled rows.

The model is generative, so a row without a label still has a likelihood: the mixture of the
class-conditional densities. Three labelled rows of each class say which component is which.
"""

import numpy as np
import pymc as pm

import bayesnb as bnb

rng = np.random.default_rng(0)
y = np.arange(1000) % 2
X = rng.normal(y[:, None] * [2, 1.5, 1, 0, 0], 1 + y[:, None] * [0, 0, 0.5, 0.5, 0])
labelled, unlabelled, test = slice(6), slice(6, 400), slice(400, None)

prior = bnb.NormalInverseGamma(mean=0, kappa=0.2, alpha=3, beta=3)
few = bnb.BayesianNaiveBayes(bnb.Gaussian(prior), random_state=0).fit(X[labelled], y[labelled])

with few.to_pymc(X[labelled], y[labelled]) as model:
    log_x = pm.logp(pm.Normal.dist(model["mu"], model["sigma"]), X[unlabelled, None]).sum(axis=-1)
    log_joint = pm.math.log(model["class_prob"]) + log_x
    pm.Potential("unlabelled", pm.math.logsumexp(log_joint, axis=1).sum())
    # Chains that start at the same, unjittered point agree on which class is which.
    idata = pm.sample(random_seed=0, nuts_sampler="pymc", init="adapt_diag", chains=2, cores=1)

all_rows = few.with_posterior(idata)

accuracy = {"few": few.score(X[test], y[test]), "all": all_rows.score(X[test], y[test])}
print("Accuracy: {few:.0%} from 6 labelled rows, {all:.0%} with 394 unlabelled".format(**accuracy))

"""Learn from unlabelled rows.

The model is generative, so a row without a label still has a likelihood: the mixture of the
class-conditional densities. Three labelled rows of each class say which component is which.
"""

import numpy as np
import pymc as pm

import bayesnb as bnb

rng = np.random.default_rng(0)
y = np.arange(1000) % 2
X = rng.normal(y[:, None], size=(len(y), 10))
labelled, unlabelled, test = slice(6), slice(6, 400), slice(400, None)

prior = bnb.NormalInverseGamma(mean=0, kappa=0.2, alpha=3, beta=3)
few = bnb.BayesianNaiveBayes(bnb.Gaussian(prior), random_state=0).fit(X[labelled], y[labelled])

with few.to_pymc(X[labelled], y[labelled]) as model:
    log_x = pm.logp(pm.Normal.dist(model["mu"], model["sigma"]), X[unlabelled, None]).sum(axis=-1)
    log_joint = pm.math.log(model["class_prob"]) + log_x
    pm.Potential("unlabelled", pm.math.logsumexp(log_joint, axis=1).sum())
    # A mixture has a mode for each naming of its components, so start at the labelled one.
    # `mu_z` is `mu` in the prior's units, which here are the data's own.
    start = {"mu_z": few.idata_["posterior"]["mu"].mean(["chain", "draw"]).values}
    idata = pm.sample(
        nuts_sampler="pymc", init="adapt_diag", initvals=start, cores=1, random_seed=0
    )

all_rows = few.with_posterior(idata)

accuracy = {"few": few.score(X[test], y[test]), "all": all_rows.score(X[test], y[test])}
print("Accuracy: {few:.0%} from 6 labelled rows, {all:.0%} with 394 unlabelled".format(**accuracy))

"""Learn from an instrument that saturates.

A reading at the top of the scale says only that the true value was at least that. `pm.Censored`
gives such readings their right likelihood, in fitting and in prediction.
"""

import numpy as np
import pandas as pd
import pymc as pm

import bayesnb as bnb

CEILING = 2.0

rng = np.random.default_rng(0)
y = np.arange(1000) % 2
true_values = rng.normal(1 + 3 * y, 1 + y / 2)
X = pd.DataFrame({"reading": np.minimum(true_values, CEILING)})


def saturating(x, label):
    true_mean = pm.Normal("true_mean", 0, 5, dims="label")
    true_sd = pm.HalfNormal("true_sd", 2, dims="label")
    true_value = pm.Normal.dist(true_mean[label], true_sd[label])
    pm.Censored("reading", true_value, lower=None, upper=CEILING, observed=x["reading"])


model = bnb.BayesianNaiveBayes(bnb.Likelihood(saturating), random_state=0).fit(X, y)

if_saturated = model.predict_proba(pd.DataFrame({"reading": [CEILING]}))[0, 1]
print(model.summary().round(2))
print(f"P(second class | saturated) = {if_saturated:.2f}")

"""Learn from labels of which some are wrong.

The recorded label is one more column, whose prior leans to the true class. The true labels are
summed out, so the model learns how often the records err, and which of them do.
"""

import numpy as np
import pandas as pd

import bayesnb as bnb

rng = np.random.default_rng(0)
truth = np.arange(300) % 3
X = pd.DataFrame(rng.normal(truth[:, None] * [2, -2, 1]), columns=["a", "b", "c"])
wrong = rng.random(len(truth)) < 0.25
recorded = (truth + wrong * rng.integers(1, 3, len(truth))) % 3

mostly_right = bnb.Dirichlet(pd.DataFrame(1 + 7 * np.eye(3)))  # true classes by recorded labels
features = {"recorded": bnb.Categorical(level_prob=mostly_right)}
rows = X.assign(recorded=recorded)
model = bnb.LatentClassModel(features, classes=3, random_state=0).fit(rows)

doubt = 1 - model.predict_proba(rows)[np.arange(len(rows)), recorded]
without_records = model.predict(X.assign(recorded=np.nan))
print(f"Wrong labels: {wrong.mean():.0%}, estimated at {doubt.mean():.0%}")
print(f"Of the 50 most doubted, {wrong[np.argsort(-doubt)[:50]].sum()} are wrong")
print(f"Accuracy without a recorded label: {(without_records == truth).mean():.0%}")

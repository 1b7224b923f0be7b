"""Draws the README's figure."""

from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer

import bayesnb as bnb

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
y = y.map({0: "malignant", 1: "benign"})
posterior = bnb.BayesianNaiveBayes(random_state=0).fit(X, y)
proba = bnb.study(X, y, models=["posterior", "calibrated"]).predictions["proba"]

figure, axes = plt.subplots(1, 3, figsize=(12, 4.2), layout="constrained")
bnb.plots.densities(posterior, X, y, "worst radius", ax=axes[0])
axes[0].set_title("The posterior of one column, with 90% bands")
names = ["BayesianNaiveBayes", "CalibratedNaiveBayes"]
for ax, model, name in zip(axes[1:], proba, names, strict=True):
    bnb.plots.reliability(y, model.values, ax=ax).set_title(f"{name}, out of fold")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=90)

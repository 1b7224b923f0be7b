"""Draws the README's figure."""

from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer

import bayesnb as bnb

data = load_breast_cancer()
y = data.target_names[data.target]
proba = bnb.study(data.data, y, models=["point", "calibrated"]).predictions["proba"]

figure, axes = plt.subplots(1, 2, figsize=(8, 4.2), layout="constrained")
for ax, model, name in zip(axes, proba, ["NaiveBayes", "CalibratedNaiveBayes"], strict=True):
    bnb.plots.reliability(y, model.values, ax=ax).set_title(f"{name}, out of fold")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=90)

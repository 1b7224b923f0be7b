"""Figures of probabilities and of fitted models. Each takes `ax=None` and returns the axes.

For traces and forests of the parameters, give a model's `idata_` to ArviZ.
"""

from bayesnb.plots.class_profiles import profiles
from bayesnb.plots.columns import drift, effect, importance
from bayesnb.plots.decision_boundary import boundary
from bayesnb.plots.distributions import densities
from bayesnb.plots.explanations import dependence, evidence, explanation
from bayesnb.plots.forecasts import abstention, decision_curve
from bayesnb.plots.reliability_diagram import reliability

__all__ = [
    "abstention",
    "boundary",
    "decision_curve",
    "densities",
    "dependence",
    "drift",
    "effect",
    "evidence",
    "explanation",
    "importance",
    "profiles",
    "reliability",
]

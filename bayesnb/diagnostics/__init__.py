"""Check the two assumptions of Naive Bayes: independence within classes, and each family.

`drift` checks whether new rows still look like those that a model was fitted on.
"""

from bayesnb.diagnostics.column_drift import drift
from bayesnb.diagnostics.dependence_measures import Dependence, dependence
from bayesnb.diagnostics.goodness_of_fit import family_fit

__all__ = ["Dependence", "dependence", "drift", "family_fit"]

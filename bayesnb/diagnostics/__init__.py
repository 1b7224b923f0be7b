"""Check the two assumptions of Naive Bayes: independence within classes, and each family."""

from bayesnb.diagnostics.association import Dependence, dependence
from bayesnb.diagnostics.shapes import family_fit

__all__ = ["Dependence", "dependence", "family_fit"]

"""The stored form of the calibrated classifier's weights."""

from typing import Any

from bayesnb.weighting.conformal import ConformalScores
from bayesnb.weighting.model import Coefficients, WeightedModel
from bayesnb.weighting.projection import Projection
from bayesnb.weighting.sites import SiteInteraction, SiteOffsets

_MODEL = "specification classes count class_prior blocks chains training"

RECORDS: dict[str, tuple[type, str]] = {
    "Coefficients": (Coefficients, "centre root draws slope"),
    "HeldOut": (ConformalScores, "logits codes counts slack"),
    "SiteOffsets": (SiteOffsets, "mean variance nodes pooled interactions"),
    "SiteInteraction": (SiteInteraction, "feature mean variance"),
    "Projection": (Projection, "hessian expected error_scale"),
    "WeightedModel": (
        WeightedModel,
        f"{_MODEL} coding:discretizer sources:term_groups coefficients parameter_draws "
        "held_out:conformal fingerprint projection unabsorbed sites importance batches",
    ),
}


def from_version_2(tag: str, fields: dict[str, Any]) -> None:
    """Change the stored fields of one record of format version 2 into those of version 3."""

"""The names of a fitted model's random streams.

Each use of random numbers has a stream of its own, so that two uses are independent and neither
moves when the other changes. What a saved model draws follows from these numbers, so a new stream
takes a new number and the others keep theirs.
"""

from enum import IntEnum, unique
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from bayesnb.model.fitted import Model


@unique
class Stream(IntEnum):
    """What a stream is used for."""

    NOVELTY = 1
    WEIGHT_DRAWS = 2
    LOGIT_ERRORS = 3
    UPDATE_SCORES = 6
    WEIGHT_PRIOR_DRAWS = 7
    PREVALENCE = 8
    MIXTURE_CHECK = 9
    PREDICTIVE_CHECKS = 10
    NEW_SITES = 11
    SITE_COLUMN_SD = 12
    LEVEL_HALVES = 13
    FREE_VARIABLES = 21
    REPLICATED_LABELS = 22
    LATENT_CHECKS = 24
    DISTAL_OUTCOMES = 25


def stream_seed(model: "Model", stream: Stream) -> list[int]:
    """Return the seed of a stream. The numbers below that of the blocks are the blocks' own."""
    return model.seed(len(model.blocks), int(stream))


def stream_rng(model: "Model", stream: Stream) -> np.random.Generator:
    """Return a generator at the start of a stream."""
    return np.random.default_rng(stream_seed(model, stream))


def term_group_seed(model: "Model", position: int) -> list[int]:
    """Return the seed with which the group of evidence terms at a position draws its parameters."""
    return model.seed(position, int(Stream.LOGIT_ERRORS))

import numpy as np
import pytest
from scipy.special import softmax


@pytest.fixture
def forecaster():
    """Make outcomes, and forecasts whose log-odds are `sharpen` times the true ones."""

    def make(rows, classes=2, *, sharpen=1.0, seed=0):
        rng = np.random.default_rng(seed)
        logits = 1.5 * rng.normal(size=(rows, classes))
        y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
        return y, softmax(sharpen * logits, axis=1)

    return make

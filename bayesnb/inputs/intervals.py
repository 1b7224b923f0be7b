"""The probability that a user asks of an interval."""


def tails(ci_prob: float) -> list[float]:
    """The quantiles that bound an equal-tailed interval."""
    if not 0 < ci_prob < 1:
        raise ValueError(f"ci_prob is {ci_prob}; give a probability between 0 and 1, such as 0.9")
    return [(1 - ci_prob) / 2, (1 + ci_prob) / 2]

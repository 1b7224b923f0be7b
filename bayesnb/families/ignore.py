"""Leaving a column out."""

from dataclasses import dataclass

from bayesnb.records import Record


@dataclass(frozen=True)
class Ignore(Record):
    """Leave a column out of the model. It need not be there at prediction.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> X, y = [[0, 7], [1, 3], [5, 1], [6, 2]], [0, 0, 1, 1]
    >>> bnb.NaiveBayes({1: bnb.Ignore()}).fit(X, y).features_
    {0: Gaussian(), 1: Ignore()}
    """

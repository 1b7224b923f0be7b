"""What a model remembers of the rows that it learnt from."""

from dataclasses import dataclass

from bayesnb.records import Record


@dataclass(frozen=True, eq=False)
class TrainingSummary(Record):
    """Facts about the training rows that the families' statistics do not hold."""

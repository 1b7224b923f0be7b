"""What speaks most strongly in each row: its leading columns and words."""

from typing import Any

import numpy as np
import pandas as pd

from bayesnb.explanations.words import LENGTH, VALUE, by_word
from bayesnb.inputs.table import Table
from bayesnb.model.fitted import PRIOR_TERM, Model


def reasons(
    model: Model, table: Table, count: int, positive: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's reasons, and their log odds for the predicted class against its rival.

    Both have the shape (rows, count), with `None` and NaN where a row has fewer. If the
    position of a `positive` class is given, it takes the place of the predicted class.
    """
    logits = model.logits(table)
    if positive is not None:
        logits[:, positive] = np.inf
    ranked = np.argsort(-logits, axis=1, kind="stable")
    parts = by_word(model, table)
    parts = parts[parts.index.get_level_values("word") != PRIOR_TERM]
    rows = parts.index.get_level_values("obs").to_numpy(int)
    log_odds = -np.diff(np.take_along_axis(parts.to_numpy(), ranked[rows, :2], axis=1))[:, 0]
    order = np.lexsort((-np.abs(log_odds), rows))
    place = pd.Series(order).groupby(rows[order]).cumcount().to_numpy()
    wanted = (place < count) & (np.abs(log_odds[order]) > 1e-9)
    kept = order[wanted]
    place = place[wanted]
    names = np.full((len(table), count), None)
    values = np.full((len(table), count), np.nan)
    names[rows[kept], place] = [part_name(column, word) for _, column, word in parts.index[kept]]
    values[rows[kept], place] = log_odds[kept]
    return names, values


def part_name(column: Any, word: Any) -> str:
    if word in (VALUE, PRIOR_TERM):
        return str(column)
    return f"length of {column}" if word == LENGTH else f"{column}: {word}"

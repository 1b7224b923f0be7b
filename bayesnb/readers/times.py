"""A column of dates or durations as people write them, with the day or the month first."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesnb.inputs.dates import as_days
from bayesnb.readers.cells import Raw
from bayesnb.readers.numbers import DATE
from bayesnb.readers.read_log import ReadLog

DURATION = re.compile(r"-?\d+ days?,? \+?\d\d?:\d\d:\d\d(\.\d+)?|-?P(\d+D)?T(\d+(\.\d+)?[HMS])+")
_CLOCK = re.compile(r"(?i)\d+:\d\d(:\d\d(\.\d+)?)?(?P<half> ?[ap]m)?")
_YEAR_LAST = re.compile(
    r"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)[-/.](?P<year>\d{4}|\d\d)(?P<time>[ T,].*)?"
)
_YEAR_FIRST = re.compile(r"\d{4}([-/.]\d|\d{4}\b)")
_WITH_WORDS = re.compile(r"(?i)(?=.*[a-z]{3}).*\b\d{4}\b")
_FIRST_YEAR_OF_1900S = 69  # as POSIX reads a year of two digits

_UNREADABLE = "cells that are no dates were read as missing in {}"
_SHORT_YEARS = "years of two digits were taken to be from 1969 to 2068 in {}"
_AS_IN_TRAINING = (
    "day and month were taken in the order of the training file in {}; see --date-order"
)


@dataclass
class Dates:
    """Reads the dates of one file. An order is "DMY" or "MDY".

    `forced` is the order that a flag gives, and `usual` has that of each column in training.
    `orders` gains each column's order. `doubts` gains the refusal that is due if a column which
    could be read in two ways is put to any use.
    """

    log: ReadLog
    forced: str | None = None
    usual: Mapping[str, str] = field(default_factory=dict)
    orders: dict[str, str] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)

    def read(self, raw: Raw, filled: np.ndarray, used: bool = True) -> Any:
        """The dates of the `filled` cells, each in the zone or at the offset that it was given."""
        if pa.types.is_temporal(raw.cells.type):
            cells = raw.cells.to_pandas(date_as_object=False)
            return cells.array if cells.dtype.kind in "Mm" else cells.to_numpy()
        raw = raw.blanked(~filled)
        distinct, codes = raw.distinct()
        distinct = self._with_year_first(raw, distinct, codes, used)
        if used and raw.name in self.doubts:
            raise ValueError(self.doubts[raw.name])
        dates = _parsed(distinct).take(codes)
        unreadable = dates.isna() & filled
        if used and unreadable.sum() > 2 and dates.isna().all():
            raise ValueError(
                f"column {raw.name!r} should hold dates, but has {raw.first(unreadable)}; write "
                "them as 2024-03-31 or 2024-03-31 14:30"
            )
        if used:
            self.log.note(_UNREADABLE, raw, unreadable)
        return dates

    def days(self, raw: Raw, filled: np.ndarray) -> np.ndarray | None:
        """The days that dates or durations amount to, or `None` if the column holds neither."""
        if pa.types.is_temporal(raw.cells.type):
            return _days(self.read(raw, filled))
        sample = raw.sample(200, filled)
        if 2 * sum(bool(DATE.fullmatch(cell)) for cell in sample) > len(sample):
            return _days(self.read(raw, filled))
        if 2 * sum(map(_is_duration, sample)) > len(sample):
            distinct, codes = raw.distinct()
            durations = pd.to_timedelta(list(map(_as_duration, distinct)), errors="coerce")
            self.log.note(
                _UNREADABLE.replace("dates", "durations"), raw, durations.isna()[codes] & filled
            )
            return _days(durations.take(codes))
        return None

    def _with_year_first(
        self, raw: Raw, distinct: list[str], codes: np.ndarray, used: bool
    ) -> list[str]:
        """Spell cells such as 31/03/2024 as 2024-03-31, and leave the others as they are."""
        parts = [_YEAR_LAST.fullmatch(cell) for cell in distinct]
        if not any(parts):
            return distinct
        order = self._order(raw, parts, codes)
        if used:
            is_short = np.array([bool(part and len(part["year"]) == 2) for part in parts])
            self.log.note(_SHORT_YEARS, raw, is_short[codes])
        return [
            _as_iso(part, order) if part else cell
            for part, cell in zip(parts, distinct, strict=True)
        ]

    def _order(self, raw: Raw, parts: list[re.Match[str] | None], codes: np.ndarray) -> str:
        """Whether the day or the month comes first in a column. A number over 12 is a day."""
        first = np.array([int(part["first"]) if part else 0 for part in parts])[codes]
        second = np.array([int(part["second"]) if part else 0 for part in parts])[codes]
        shows = {"DMY": (first > 12) & (second <= 12), "MDY": (second > 12) & (first <= 12)}
        shown = [order for order, rows in shows.items() if rows.any()]
        order = self.forced or self.orders.get(raw.name) or next(iter(shown), None)
        if order is None and all(part["mark"] == "." for part in parts if part):
            order = "DMY"  # no country writes the month first with points
        if order is None and raw.name in self.usual:
            order = self.usual[raw.name]
            self.log.note(_AS_IN_TRAINING, raw, first != second)
        if order is None:
            if (first != second).any():
                self.doubts[raw.name] = (
                    f"column {raw.name!r} has {raw.first(first != second)}, in which the day or "
                    "the month may come first; give --date-order DMY or --date-order MDY"
                )
            return "DMY"
        for other in shown:
            if other != order:
                self.doubts[raw.name] = (
                    f"column {raw.name!r} has {raw.first(shows[other])}, which is not in the order "
                    f"{order} of {'--date-order' if self.forced else 'its other dates'}; write "
                    "all of them in one way, such as 2024-03-31"
                )
        self.orders[raw.name] = order
        return order


def _as_iso(part: re.Match[str], order: str) -> str:
    day, month = part.group("first", "second") if order == "DMY" else part.group("second", "first")
    year = int(part["year"])
    if len(part["year"]) == 2:
        year += 1900 if year >= _FIRST_YEAR_OF_1900S else 2000
    return f"{year}-{int(month):02}-{int(day):02}{(part['time'] or '').lstrip(',')}"


def _parsed(cells: list[str]) -> pd.Index:
    """The date in each cell, or NaT. Cells at different offsets keep them, as objects."""
    cells = [f"1970-01-01 {cell}" if _CLOCK.fullmatch(cell) else cell for cell in cells]
    # pandas would make a date of a lone number or month, with the rest filled in.
    dates = [cell if _is_date(cell) else None for cell in cells]
    try:
        return pd.to_datetime(dates, format="ISO8601")
    except ValueError:
        return pd.Index(list(map(_timestamp, dates)))


def _is_date(cell: str) -> bool:
    return bool(_YEAR_FIRST.match(cell) or DATE.fullmatch(cell) or _WITH_WORDS.match(cell))


def _timestamp(cell: str | None) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # it warns of a zone that it does not know
        try:
            return pd.Timestamp(cell)
        except (ValueError, OverflowError, Warning):
            return pd.NaT


def _is_duration(cell: str) -> bool:
    clock = _CLOCK.fullmatch(cell)
    return not clock["half"] if clock else bool(DURATION.fullmatch(cell))


def _as_duration(cell: str) -> str | None:
    """A cell as pandas reads durations. One such as 1:30 is in hours and minutes."""
    if not (_is_duration(cell) or re.fullmatch(r"-?\d+ days?", cell)):
        return None
    return f"{cell}:00" if cell.count(":") == 1 else cell


def _days(times: Any) -> np.ndarray:
    days = as_days(pd.Series(times))
    return np.full(len(times), np.nan) if days is None else days

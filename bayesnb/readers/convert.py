"""Raw cells to values: what kind a column is, and what each of its cells means."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesnb.inputs.column_types import is_named_as_id, is_prose
from bayesnb.inputs.levels import plain
from bayesnb.inputs.spelling import level_key
from bayesnb.limits import MAX_LEVELS
from bayesnb.readers.cells import Column, Raw
from bayesnb.readers.normalise import MISSING, MISSING_AMONG_NUMBERS
from bayesnb.readers.numbers import DATE, POINT, looks_numeric, matches, parse_numbers
from bayesnb.readers.options import Options, ReadSettings
from bayesnb.readers.quantities import Quantities, are_measures
from bayesnb.readers.read_log import ReadLog
from bayesnb.readers.times import Dates, are_durations

_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d( [\d:]+)?")
_DURATION_ONLY = re.compile(r"P|[a-z],? ?\+?\d")
_STRAY = "words among numbers were read as missing in {}"
_MIXED = "numbers were read as words in {}; --numeric reads them as numbers"
_MERGED = "spellings of one level were merged in {}; --keep-case tells capitals apart"
_MARKED = "read as missing: {}; --not-missing makes such a word a level"
_CODE = "'NA' was read as a level among other codes in {}; --missing NA makes it missing"
_LABELLED = "codes that have labels were read as numbers in {}; see --missing and --categorical"
_UNSEEN = "levels that the model has not seen give no evidence in {}"


class Converter:
    """Reads the columns of one file. While it is `learning`, a new level is no surprise."""

    def __init__(
        self, options: Options, recipe: ReadSettings, sep: str | None, log: ReadLog, learning: bool
    ) -> None:
        self.options = options
        units = dict(recipe.units or {})
        self.numbers = Quantities(log, sep, units, options.decimal, recipe.decimal)
        self.dates = Dates(log, units, options.date_order, recipe.date_orders or {})
        self._learning = learning
        self._missing_codes = numbers_among(options.missing)
        self._note = log.note
        self._missing = (MISSING | set(options.missing)) - set(options.not_missing) | {""}
        self._not_numbers = MISSING_AMONG_NUMBERS - set(options.not_missing) | self._missing

    def infer(self, raw: Raw, typed: bool, label: bool) -> tuple[str, Any]:
        """Choose a column's kind, and return that with its values.

        A `label` is never lost to a stray word, and cells `typed` as words are never numbers.
        """
        raw = self._without_codes(raw)
        known, filled = self._known(raw)
        sample = raw.sample(200, filled)
        if not label and sum(bool(DATE.fullmatch(s)) for s in sample) > 0.9 * len(sample):
            return "date", self.dates.read(raw, filled, used=False)
        # Bare clock times may be times of day, and cells such as '1 day' and '2 weeks' levels.
        if not label and are_durations(sample, 0.9) and any(map(_DURATION_ONLY.search, sample)):
            return "number", self.convert(raw, Column("number"))
        if not typed and _are_padded(raw.name, known, label):
            if not label and len(set(sample)) > 20:
                self._note("column-kind", _MIXED, raw, matches(known, r"^0\d"))
            return "category", self.convert(raw, Column("category"))
        if (values := self.numbers.plain(known)) is None:
            if not (label or typed) and are_measures(pa.array(sample, known.type)):
                values = self.numbers.measured(raw, known)
            elif 10 * sum(map(looks_numeric, sample)) >= len(sample):
                values = self.numbers.parsed(raw, known)
        if values is not None:
            # As floats, very long labels would lose their last digits.
            numeric = np.abs(values) < 2**53 if label else ~np.isnan(values)
            # Labels such as 'None' and '-' are not missing values, even beside numbers.
            stray = ~numeric & (_outside(raw, self._missing) if label else filled)
            if not typed and (not stray.any() or (not label and _are_few(raw, numeric, stray))):
                if numeric.any() or not _outside(raw, self._missing).any():
                    message = f"{_STRAY}; --categorical keeps them as levels"
                    self._note("unreadable-cells", message, raw, stray)
                    return "number", _checked(raw, values)
            elif numeric.sum() >= stray.sum():
                self._note("column-kind", _MIXED, raw, stray if stray.any() else numeric)
        kind = "text" if sample and not label and is_prose(raw.sample(2000, filled)) else "category"
        return kind, self.convert(raw, Column(kind))

    def convert(self, raw: Raw, column: Column) -> Any:
        """Give the values of a column whose kind is settled."""
        raw = self._without_codes(raw)
        if column.kind == "number":
            return self._numbers(raw, column.size)
        if column.kind == "date":
            return self.dates.read(raw, _outside(raw, self._not_numbers))
        # A model that was fitted on the codes goes on reading those.
        spellings = raw.spellings(column.levels or ())
        if not column.levels or set(spellings.values()).intersection(column.levels):
            raw = raw.labelled(column.levels or ())
        distinct, codes = raw.distinct()
        if column.levels is not None:
            return np.array(self._fitted_levels(raw, distinct, codes, column.levels), object)[codes]
        if column.kind == "category" and len(distinct) <= MAX_LEVELS:
            return pd.array(self._levels(raw, distinct, codes), dtype="str").take(codes)
        texts = [None if s in self._missing else unicodedata.normalize("NFC", s) for s in distinct]
        return pd.array(texts, dtype="str").take(codes)

    def _without_codes(self, raw: Raw) -> Raw:
        """Empty the cells that `--missing` names by their value, or by the label of their code."""
        missing = self.options.missing
        if raw.value_labels and missing:
            raw = raw.blanked(~_outside(raw.labelled(missing), frozenset(missing)))
        # A date covers any time of that day, and any spelling that a type gives it.
        if days := [word.replace(" ", "[ T]") for word in missing if _ISO_DAY.fullmatch(word)]:
            raw = raw.blanked(matches(raw.text, f"^({'|'.join(days)})"))
        if not len(self._missing_codes) or pa.types.is_temporal(raw.cells.type):
            return raw
        coded = _as_text(raw).dictionary_encode()
        values = _values_of(coded.dictionary, self.numbers.decimal or self.numbers.usual or ".")
        is_code = np.isin(values, self._missing_codes)[coded.indices.to_numpy()]
        return raw.blanked(is_code & _outside(raw, frozenset(self.options.not_missing)))

    def _known(self, raw: Raw) -> tuple[pa.Array, np.ndarray]:
        """Return the cells that may be numbers, with nulls for the others, and which those are."""
        filled = _outside(raw, self._not_numbers)
        return pc.if_else(filled, _as_text(raw), None), filled

    def _numbers(self, raw: Raw, size: float | None) -> np.ndarray:
        if pa.types.is_integer(raw.cells.type) or pa.types.is_floating(raw.cells.type):
            if raw.value_labels and size is None:
                labelled = raw.labelled()
                differs = pc.not_equal(labelled.text, raw.text).to_numpy(zero_copy_only=False)
                if not (differs | raw.cells.is_null().to_numpy(zero_copy_only=False)).all():
                    self._note("column-kind", _LABELLED, labelled, differs)
            values = raw.cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            return _checked(raw, values)
        known, filled = self._known(raw)
        if (days := self.dates.days(raw, filled)) is not None:
            return days
        if (values := self.numbers.plain(known)) is None:
            values = self.numbers.measured(raw, known, size)
            # A column of booleans can be fitted as one of zeros and ones.
            truth = pc.index_in(pc.utf8_lower(known), pa.array(["false", "true"], known.type))
            values = np.where(np.isnan(values), truth.to_numpy(zero_copy_only=False), values)
        stray = np.isnan(values) & filled
        if stray.sum() > 2 and np.isnan(values).all():
            raise ValueError(
                f"column {raw.name!r} should hold numbers, but has only words such as "
                f"{raw.first(stray)}; check the column, or give the word to --missing"
            )
        self._note("unreadable-cells", _STRAY, raw, stray)
        return _checked(raw, values)

    def _levels(self, raw: Raw, distinct: list[str], codes: np.ndarray) -> list[str | None]:
        """Spell each distinct cell as most rows spell its level."""
        missing = self._missing
        unsure = {"NA", "null", "NULL"} - set(self.options.missing)
        if "NA" in unsure and "NA" in distinct and _are_codes(set(distinct) - missing):
            missing = missing - {"NA"}
            self._note("ambiguous-cells", _CODE, raw, codes == distinct.index("NA"))
        keys = [level_key(cell, self.options.keep_case) for cell in distinct]
        usual: dict[str, str] = {}
        for i in np.argsort(-np.bincount(codes), kind="stable"):
            if distinct[i] not in missing:
                usual.setdefault(keys[i], distinct[i])
        pairs = [(s, None if s in missing else usual[keys[i]]) for i, s in enumerate(distinct)]
        is_merged = np.array([level not in (None, s) for s, level in pairs])
        self._note("merged-levels", _MERGED, raw, is_merged[codes])
        is_marked = np.array([not level and s in unsure for s, level in pairs])
        self._note("ambiguous-cells", _MARKED, raw, is_marked[codes])
        return [level and unicodedata.normalize("NFC", level) for _, level in pairs]

    def _fitted_levels(
        self, raw: Raw, distinct: list[str], codes: np.ndarray, levels: Sequence[Any]
    ) -> list[Any]:
        """Give the model's own level for each distinct cell, which may be a number or a boolean."""
        keep_case = self.options.keep_case
        unwanted = {"", *self.options.missing}
        exact = {str(level): level for level in levels if str(level) not in unwanted}
        loose = {level_key(text, keep_case): level for text, level in exact.items()}

        def find(cell: str) -> Any:
            if cell in exact or cell in self._missing:
                return exact.get(cell)
            return loose.get(level_key(cell, keep_case))

        found = list(map(find, distinct))
        if numbers := _by_value(levels):
            mark = self.numbers.decimal or self.numbers.usual or "."
            values = parse_numbers(pa.array(distinct, pa.large_string()), mark)
            found = [numbers.get(v) if f is None else f for f, v in zip(found, values, strict=True)]
            if self._learning and not any(isinstance(level, str) for level in levels):
                pairs = zip(found, values, strict=True)
                found = [plain(v) if f is None and not np.isnan(v) else f for f, v in pairs]
        if self._learning:
            pairs = zip(found, self._levels(raw, distinct, codes), strict=True)
            return [new if f is None else f for f, new in pairs]
        # An unseen level stays, since a missing cell may be evidence.
        unseen = pd.isna(np.array(found, object)) & ~pd.Index(distinct).isin(self._missing)
        self._note("unseen-levels", _UNSEEN, raw, unseen[codes])
        return np.where(unseen, np.array(distinct, object), np.array(found, object)).tolist()


def numbers_among(words: Sequence[str]) -> np.ndarray:
    """Return the values of those words of `--missing` that are numbers."""
    values = _values_of(pa.array(words, pa.large_string()), ".")
    return values[~np.isnan(values)]


def _as_text(raw: Raw) -> pa.Array:
    """Return the cells as text, in which a typed number has a point under any convention."""
    if pa.types.is_large_string(raw.cells.type):
        return raw.cells
    return pc.replace_substring(raw.text, ".", POINT)


def _values_of(cells: pa.Array, decimal: str) -> np.ndarray:
    """Read each cell with this `decimal` mark, or else with the other, or else as NaN."""
    values = parse_numbers(cells, decimal)
    return np.where(np.isnan(values), parse_numbers(cells, "," if decimal == "." else "."), values)


def _outside(raw: Raw, words: frozenset[str]) -> np.ndarray:
    return ~pc.is_in(raw.text, pa.array(words, pa.large_string())).to_numpy(zero_copy_only=False)


def _are_padded(name: str, known: pa.Array, label: bool) -> bool:
    """Recognise codes, such as postcodes, whose leading zeros are part of them."""
    if not (padded := matches(known, r"^0\d+$")).any() or matches(known, r"^-?\d+[^\d-]\d+$").any():
        return False
    digits = known.filter(matches(known, r"^\d+$"))
    # A measurement in a field that is too wide has many values, and most have several zeros.
    wide = len(digits.unique()) > 20 and matches(digits, "^00").mean() > 0.5
    lengths = pc.utf8_length(digits).to_numpy()
    regular = np.ptp(lengths) == 0 or (lengths.min() > 1 and 5 * padded.sum() > len(digits))
    row_ids = is_named_as_id(name) and len(digits.unique()) == len(digits)
    return label or (regular and not wide and not row_ids)


def _checked(raw: Raw, values: np.ndarray) -> np.ndarray:
    """Refuse infinities, and give whole numbers as integers."""
    if (infinite := np.isinf(values)).any():
        i = int(infinite.argmax())
        raise ValueError(
            f"column {raw.name!r} has {values[i]} on line {raw.lines[i]}; replace it, leave the "
            f"cell empty, or give --missing={raw.text[i].as_py()}"
        )
    whole = (values == np.round(values)) & (np.abs(values) < 2**53)
    return values.astype(np.int64) if whole.all() else values


def _by_value(levels: Sequence[Any]) -> dict[float, Any]:
    """Index the levels that are numbers by their value, so that '2,0' meets '2'."""
    numbers = {}
    for level in levels:
        if not isinstance(level, str) or re.fullmatch(r"-?\d{1,15}([.,]\d+)?", level):
            numbers[float(level.replace(",", ".")) if isinstance(level, str) else level] = level
    return numbers


def _are_few(raw: Raw, numeric: np.ndarray, stray: np.ndarray) -> bool:
    """Tell stray words in a column of numbers from levels such as 1, 2, '3+'."""
    if stray.sum() <= max(2, 0.05 * numeric.sum()):
        return bool(numeric.sum() > 2 * stray.sum())
    numbers, words = (len(raw.cells.filter(rows).unique()) for rows in (numeric, stray))
    return numbers > 10 and (
        (5 * words < numbers and words <= 10) or stray.sum() <= 0.15 * numeric.sum()
    )


def _are_codes(levels: set[str]) -> bool:
    """Tell whether 'NA' stands among other codes, as Namibia or North America would."""
    codes = [level for level in levels if re.fullmatch("[A-Z]{2}|EMEA|APAC|LATAM", level)]
    return 2 * len(codes) > len(levels)

"""The `export` command."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayesnb.atomic import replacing
from bayesnb.cli.classes import find_class
from bayesnb.cli.output import check_output, write_table
from bayesnb.cli.own_families import import_families
from bayesnb.cli.terminal import holding_notices, progress, say
from bayesnb.export.sql import query
from bayesnb.loading import load_with_note
from bayesnb.readers.convert import numbers_among
from bayesnb.readers.options import ReadSettings

_FLAGS_BY_ENDING = {
    ".csv": ("positive", "tolerance", "points"),
    ".sql": ("positive", "tolerance", "points", "table", "dialect", "keep"),
    ".html": ("positive", "ci_prob"),
}
_MEANINGS = {"%": "a share, so that 45% is 0.45", "duration": "a number of days"}


class Choices(NamedTuple):
    """The flags of `export`, each of which suits some kinds of file."""

    table: str
    dialect: str
    keep: list[str]
    positive: str | None
    tolerance: float
    points: float | None
    ci_prob: float


def run_export(
    model_file: Path, out: Path, choices: Choices, given: list[str], families: list[str] | None
) -> None:
    check_output(out, model_file)
    ending = out.suffix.lower()
    if ending not in _FLAGS_BY_ENDING:
        raise ValueError(f"--out {out}: end the name in .csv, .sql or .html")
    for name in given:
        if name not in _FLAGS_BY_ENDING[ending]:
            raise ValueError(f"--{name.replace('_', '-')} does nothing for {ending}; leave it out")
    classifier, note = load_with_note(model_file, import_families(families))
    positive = choices.positive
    if positive is not None:
        positive = find_class(positive, classifier.classes_.tolist(), "--positive")
    if ending == ".html":
        with holding_notices(), progress("Drawing"):
            classifier.to_html(
                out, title=model_file.name, positive=positive, ci_prob=choices.ci_prob
            )
        say(f"Wrote the page to {out}")
        return

    with holding_notices(), progress("Making the scorecard"):
        card = classifier.scorecard(
            tolerance=choices.tolerance, positive=positive, points=choices.points
        )
    recipe = ReadSettings(**note) if note else ReadSettings(names=())
    if ending == ".csv":
        write_table([card.table], out)
    else:
        keep = [name.strip() for names in choices.keep for name in names.split(",")]
        codes = [code for code in numbers_among(recipe.missing) if np.isfinite(code)]
        text = query(card._formula, choices.table.split("."), choices.dialect, keep, codes)
        with replacing(out) as draft:
            draft.write_text(text + "\n", encoding="utf-8", newline="")
    say("\n".join([*card._account(), *_units(recipe, card)]))
    say(f"Wrote the scorecard to {out}")


def _units(recipe: ReadSettings, card: Any) -> Iterator[str]:
    """Say which plain number the scorecard takes where the training file had a unit."""
    for term in card._formula.terms:
        if unit := (recipe.units or {}).get(term.name):
            meaning = _MEANINGS.get(unit, f"a plain number of {unit}")
            yield f"The scorecard takes {term.name!r} as {meaning}."

"""From a file and a specification to labelled rows, and the `fit` command."""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

import bayesnb
from bayesnb.classifiers.storage import save
from bayesnb.cli.flags import Reading
from bayesnb.cli.output import check_output
from bayesnb.cli.terminal import holding_notices, printable, say, say_account, working
from bayesnb.families import Categorical, Family, Gaussian, Text
from bayesnb.inference.spec_file import read_spec
from bayesnb.inputs.files import Options, Recipe, Table, read_table
from bayesnb.inputs.files.spelling import find_columns, match_names
from bayesnb.inputs.labels import as_classes
from bayesnb.inputs.schema import suggest

_CLASSIFIERS = {
    "point": "NaiveBayes",
    "posterior": "BayesianNaiveBayes",
    "calibrated": "CalibratedNaiveBayes",
}


@dataclass(frozen=True)
class Training:
    """Labelled rows, and the classifier keywords that the specification and the flags give."""

    table: Table
    X: pd.DataFrame
    y: pd.Series
    spec: dict[str, Any]


def read_training(file: str, target: str, spec_file: Path | None, options: Options) -> Training:
    """Read a file in the way that its columns' families need."""
    spec = read_spec(spec_file) if spec_file else {}
    features = spec.get("features")
    given = features if isinstance(features, Mapping) else {}
    kinds = {
        str(name): getattr(family, "reads", "text") for key, family in given.items() for name in key
    }
    with working("Reading"):
        table = read_table(file, options, target, kinds)
    X, y = table.frame.drop(columns=table.target), table.frame[table.target]
    if X.columns.empty:
        raise ValueError(f"{file} has no column to learn from, other than the target {y.name!r}")
    _check_labels(y)
    if not isinstance(features, Family):
        found = match_names(list(kinds), [name for name in table.names if name != table.target])
        for name in kinds.keys() - found.keys():
            problem = "is the target" if name == table.target else f"is not in {file}"
            raise ValueError(f"{spec_file}: column {name!r} {problem}; {suggest(name, X.columns)}")
        given = {tuple(found[str(name)] for name in key): family for key, family in given.items()}
        spec["features"] = _with_flags(given, options, table) or None
    return Training(table, X, y, spec)


def _with_flags(given: dict[tuple, Any], options: Options, table: Table) -> dict[Any, Any]:
    """Add a family for each column that a flag names and that has none of the right kind."""
    flagged = {
        name: family
        for wanted, family in [
            (options.numeric, Gaussian()),
            (options.categorical, Categorical()),
            (options.text, Text()),
        ]
        for name in find_columns(wanted, table.names, "")
        if name != table.target
    }
    features = {}
    for key, family in given.items():
        reads = getattr(family, "reads", None)
        names = [
            n for n in key if n in table.kinds and (n not in flagged or flagged[n].reads == reads)
        ]
        if names:
            features[tuple(names)] = family
            flagged = {name: other for name, other in flagged.items() if name not in names}
    return features | {(name,): family for name, family in flagged.items()}


def _check_labels(y: pd.Series) -> None:
    with naming_target(y):
        classes = as_classes(y.unique()).tolist()
    if len(classes) == 1:
        raise ValueError(
            f"column {y.name!r} has only one class, {classes[0]!r}; give rows of at least two"
        )
    if len(classes) > max(20, 0.9 * len(y)):
        raise ValueError(
            f"column {y.name!r} has {len(classes):,} distinct labels in {len(y):,} rows, like an "
            "id; choose a column of classes as the --target"
        )


@contextmanager
def naming_target(y: pd.Series) -> Iterator[None]:
    """Call the labels by their column in an error that calls them `y`."""
    try:
        yield
    except ValueError as error:
        subject = r"^(Unknown label type: )?y\b"
        raise ValueError(re.sub(subject, lambda _: f"column {y.name!r}", str(error))) from error


def _samples(spec: Mapping[str, Any]) -> bool:
    features = spec.get("features") or {}
    families = features.values() if isinstance(features, Mapping) else [features]
    return spec.get("inference") == "nuts" or not all(
        getattr(f, "conjugate", True) for f in families
    )


def run_fit(
    file: str,
    target: str,
    out: Path,
    method: str,
    spec_file: Path | None,
    seed: int | None,
    reading: Reading,
) -> None:
    check_output(out, file, spec_file)
    options = Options(**reading)
    with holding_notices():
        data = read_training(file, target, spec_file, options)
        spec = {"random_state": 0} | data.spec | ({} if seed is None else {"random_state": seed})
        classifier = getattr(bayesnb, _CLASSIFIERS[method]).from_spec(spec)
        # A sampler draws progress bars of its own.
        with working("Fitting", shown=not _samples(spec)), redirect_stdout(sys.stderr):
            classifier.fit(data.X, data.y)
        save(classifier, out, note=asdict(Recipe.of(data.table, options)))
        say_account(file, data.table.account())
    print(printable(str(classifier)), flush=True)
    say(f"Saved the model to {out}")

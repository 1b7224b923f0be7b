"""From a file and a specification to labelled rows, and the `fit` command."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import bayesnb
from bayesnb.cli.flags import Reading
from bayesnb.cli.output import check_output
from bayesnb.cli.terminal import holding_notices, printable, progress, say, say_account
from bayesnb.families import Calendar, Categorical, Family, Gaussian, Text
from bayesnb.inputs.labels import as_classes
from bayesnb.inputs.schema import suggest
from bayesnb.model.spec_file import read_spec
from bayesnb.notices import notify
from bayesnb.readers import Options, ParsedFile, ReadSettings, read_table
from bayesnb.readers.normalise import find_column, find_columns, match_names

_CLASSIFIERS = {
    "point": "NaiveBayes",
    "posterior": "BayesianNaiveBayes",
    "calibrated": "CalibratedNaiveBayes",
}


class SpecFile(NamedTuple):
    """What `--model` and `--families` give."""

    path: Path | None
    families: Sequence[Any]

    def read(self) -> dict[str, Any]:
        return read_spec(self.path, self.families) if self.path else {}


@dataclass(frozen=True)
class Training:
    """Labelled rows, and the classifier keywords that the specification and the flags give.

    `roles` holds the columns that a flag such as `--groups` has taken out of `X`.
    """

    table: ParsedFile
    X: pd.DataFrame
    y: pd.Series
    spec: dict[str, Any]
    roles: dict[str, pd.Series]
    role_columns: dict[str, str]


def read_training(
    file: str,
    target: str,
    spec_file: SpecFile,
    options: Options,
    roles: Mapping[str, str | None],
    keep_unlabelled: bool = False,
) -> Training:
    """Read a file in the way that its columns' families need."""
    spec = spec_file.read()
    site = roles.get("site") or spec.get("site")
    features = spec.get("features")
    given = features if isinstance(features, Mapping) else {}
    kinds = {str(n): getattr(f, "reads", "ignored") for key, f in given.items() for n in key}
    # A subgroup stays a feature, unless it is also named in --ignore.
    ignored = [name.strip() for entry in options.ignore for name in entry.split(",")]
    if only_by := roles.get("by") in ignored:
        options = replace(options, ignore=[name for name in ignored if name != roles["by"]])
    with progress("Reading"):
        as_levels = replace(
            options, categorical=[*options.categorical, *([str(site)] if site else [])]
        )
        table = read_table(file, as_levels, target, kinds, keep_unlabelled)
    X, y = table.frame.drop(columns=table.target), table.frame[table.target]
    named = {
        role: role_column(role, wanted, table)
        for role, wanted in roles.items()
        if wanted and role != "site"
    }
    if site:
        spec["site"] = role_column("site", str(site), table)
    taken = {name for role, name in named.items() if role != "by" or only_by}
    # A column of times is a feature only if it is given a family too.
    with_family = {*match_names(list(kinds), table.names).values(), *_flagged(options, table)}
    if named.get("time") in with_family:
        taken.remove(named["time"])
    X = X.drop(columns=list((taken | set(table.aside)) - {spec.get("site")}))
    if X.columns.empty:
        raise ValueError(f"{file} has no column to learn from, other than the target {y.name!r}")
    _check_labels(y, len(table.unlabelled_rows))
    found = match_names(list(kinds), list(table.names))
    for name in (name for name in kinds if found.get(name, table.target) == table.target):
        problem = "is the target" if name in found else f"is not in {file}"
        raise ValueError(f"{spec_file.path}: column {name!r} {problem}; {suggest(name, X.columns)}")
    given = {tuple(found[str(name)] for name in key): family for key, family in given.items()}
    others = X.columns.drop(spec.get("site"), errors="ignore")
    flagged = {name: family for name, family in _flagged(options, table).items() if name in others}
    for_all = isinstance(features, Family | str)
    used = {*named.values(), *(others if isinstance(features, Family) else with_family)}
    for name, doubt in table.dates.doubts.items():
        if name in used:
            raise ValueError(f"{file}: {doubt}")
    if flagged or not for_all:
        given = {tuple(others): features} if for_all else given
        spec["features"] = _combined(given, flagged, X) or None
    return Training(table, X, y, spec, role_values(table, named), named)


def role_values(table: ParsedFile, named: Mapping[str, str]) -> dict[str, pd.Series]:
    return with_row_weights(
        {role: table.frame[name] for role, name in named.items()}, table.weights
    )


def with_row_weights(
    roles: dict[str, pd.Series], weights: pd.Series | None
) -> dict[str, pd.Series]:
    """Weights that the format itself gives multiply those of `--weights`."""
    if weights is None:
        return roles
    check_role("weights", weights)
    return roles | {"weights": weights * roles.get("weights", 1)}


def role_column(role: str, wanted: str, table: ParsedFile) -> str:
    name = find_column(wanted, list(table.names), f"--{role}")
    if name == table.target or name not in table.frame:
        problem = "the target" if name == table.target else "left out"
        raise ValueError(f"--{role}: column {name!r} is {problem}; choose another")
    check_role(role, table.frame[name])
    return name


def check_role(role: str, column: pd.Series) -> None:
    name = column.name
    bad = column.isna() & (role not in ("site", "by"))
    if role == "weights":
        bad = ~(pd.to_numeric(column.astype(object), errors="coerce") >= 0)
    if bad.any():
        value = column.astype(object)[bad].iloc[0]
        found = "no value" if pd.isna(value) else repr(value)
        wanted = "a number from 0 up" if role == "weights" else "one"
        raise ValueError(
            f"--{role}: column {name!r} has {found} on line {bad.idxmax()}; give each row {wanted}"
        )


def _flagged(options: Options, table: ParsedFile) -> dict[str, Family]:
    flags = [
        (options.numeric, Gaussian()),
        (options.categorical, Categorical()),
        (options.text, Text()),
        (options.dates, Calendar()),
    ]
    return {
        name: family
        for wanted, family in flags
        for name in find_columns(wanted, table.names, "")
        if name != table.target
    }


def _combined(
    given: dict[tuple, Any], flagged: dict[str, Family], X: pd.DataFrame
) -> dict[Any, Any]:
    """Keep a column's given family, unless a flag left it out or had it read as another kind."""
    features, rest = {}, dict(flagged)
    for key, family in given.items():
        reads = getattr(family, "reads", None)
        # A family that takes columns of any kind takes them as a flag has them read.
        kept = [
            n for n in key if reads == "any" or getattr(flagged.get(n), "reads", reads) == reads
        ]
        if names := tuple(name for name in kept if name in X):
            features[names] = family
            rest = {name: other for name, other in rest.items() if name not in names}
    return features | rest


def _check_labels(y: pd.Series, unlabelled: int) -> None:
    with naming_target(y):
        classes = as_classes(y.unique()).tolist()
    if len(classes) == 1:
        hint = ", or give --not-missing a label such as NA or null" if unlabelled else ""
        raise ValueError(
            f"column {y.name!r} has only one class, {classes[0]!r}; give rows of at least two{hint}"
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
    spec_file: SpecFile,
    settings: Mapping[str, Any],
    roles: Mapping[str, str | None],
    use_unlabelled: bool,
    reading: Reading,
) -> None:
    check_output(out, file, spec_file.path)
    options = Options(**reading)
    with holding_notices():
        data = read_training(file, target, spec_file, options, roles, use_unlabelled)
        if method == "point" and roles["site"]:
            raise ValueError("--site needs --method calibrated or --method posterior")
        spec = (
            {"random_state": 0} | data.spec | {k: v for k, v in settings.items() if v is not None}
        )
        classifier = getattr(bayesnb, _CLASSIFIERS[method]).from_spec(spec)
        # A sampler draws progress bars of its own.
        with progress("Fitting", shown=not _samples(spec)), redirect_stdout(sys.stderr):
            grouped = {"groups": data.roles.get("groups")} if method == "calibrated" else {}
            rest = {"unlabelled": data.table.unlabelled_rows} if use_unlabelled else {}
            classifier.fit(data.X, data.y, data.roles.get("weights"), **grouped, **rest)
        if "groups" in data.roles and not grouped:
            notify(
                f"--method {method} takes rows as independent, so --groups only drops its column"
            )
        learnt_from = {"weights", *grouped}
        columns = {role: name for role, name in data.role_columns.items() if role in learnt_from}
        classifier._save(out, note=asdict(ReadSettings.of(data.table, options, columns)))
        say_account(file, data.table.account())
        if use_unlabelled:
            worth = classifier.class_count_.sum() - np.sum(data.roles.get("weights", len(data.y)))
            given = f"the {len(data.table.unlabelled_rows):,} unlabelled rows"
            say(f"Going by leave-one-out, {given} count as {abs(worth):,.0f}.")
    print(printable(str(classifier)), flush=True)
    say(f"Saved the model to {out}")

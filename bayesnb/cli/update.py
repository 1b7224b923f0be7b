"""The `update` command."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from bayesnb.classifiers.loading import load_with_note
from bayesnb.cli.fit import check_role, naming_target, with_row_weights
from bayesnb.cli.flags import Reading
from bayesnb.cli.output import check_output
from bayesnb.cli.own_families import import_families
from bayesnb.cli.predict import how_to_read
from bayesnb.cli.terminal import holding_notices, printable, progress, say, say_account
from bayesnb.readers import Column, Options, read_chunks
from bayesnb.readers.whole_file import labelled_rows


def run_update(
    model_file: Path,
    file: str,
    target: str,
    out: Path,
    roles: Mapping[str, str | None],
    families: list[str] | None,
    reading: Reading,
) -> None:
    check_output(out, file)
    with _one_at_a_time(out):
        _update(model_file, file, target, out, roles, families, reading)


@contextmanager
def _one_at_a_time(out: Path) -> Iterator[None]:
    """Wait for any other update of this file, so that this one starts from what that one saves."""
    target = out.resolve()
    lock = FileLock(target.with_name(f".{target.name[-100:]}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another update of {out} to end")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _update(
    model_file: Path,
    file: str,
    target: str,
    out: Path,
    roles: Mapping[str, str | None],
    families: list[str] | None,
    reading: Reading,
) -> None:
    classifier, note = load_with_note(model_file, import_families(families))
    if not hasattr(classifier, "partial_fit"):
        raise ValueError(f"{model_file} was sampled by NUTS; fit it again on all of the rows")
    if roles["groups"] and not hasattr(classifier, "weights_"):
        raise ValueError("--groups needs a calibrated model; this one takes rows as independent")
    columns, recipe = how_to_read(classifier._model, note)
    # The columns that had these roles in training have them here, unless a flag names others.
    usual = {role: name for role, name in (recipe.roles or {}).items() if not roles[role]}
    roles = {**roles, **usual}
    kinds = {"groups": Column("category"), "weights": Column("number")}
    wanted = {f"--{role}": (name, kinds[role]) for role, name in roles.items() if name}
    wanted["--target"] = target, Column("category", classifier.classes_.tolist())
    account: list[str] = []
    with holding_notices():
        with progress("Reading"):
            features = {str(name): column for name, column in columns.items()}
            chunks = read_chunks(
                file,
                features,
                recipe,
                Options(**reading),
                (),
                account.extend,
                wanted,
                [f"--{role}" for role in usual],
            )
            frame = pd.concat([values for values, _ in chunks])
            labels = frame["--target"].to_frame(target)
            frame = frame.loc[labelled_rows(labels, target, quiet=False).index]
        given = {
            role: frame.pop(f"--{role}").rename(name)
            for role, name in roles.items()
            if f"--{role}" in frame
        }
        for role, column in given.items():
            check_role(role, column)
        if "{weight}" in frame:
            given = with_row_weights(given, frame.pop("{weight}").fillna(1))
        y = frame.pop("--target").infer_objects().rename(target)
        names = classifier._model.specification.schema.names
        X = frame.set_axis(list(columns), axis=1).reindex(columns=names)
        before, weights = set(classifier.classes_), given.pop("weights", None)
        with progress("Updating"), naming_target(y):
            classifier.partial_fit(X, y, sample_weight=weights, **given)
        classifier._save(out, note=note)
        say_account(file, account)
        if new := [label for label in classifier.classes_.tolist() if label not in before]:
            say(f"note: the model has new classes: {', '.join(map(repr, new))}")
    print(printable(str(classifier)), flush=True)
    say(f"Saved the model to {out}")

"""The `study` and `evaluate` commands."""

import json
import shutil
import sys
import textwrap
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text
from sklearn.datasets import load_breast_cancer

from bayesnb.cli.classes import find_class
from bayesnb.cli.flags import Reading
from bayesnb.cli.output import check_output
from bayesnb.cli.probability_columns import find_forecasts
from bayesnb.cli.terminal import holding_notices, progress, say, say_account
from bayesnb.cli.training import (
    SpecFile,
    monotone_columns,
    naming_target,
    read_training,
    role_column,
    role_values,
)
from bayesnb.inputs.labels import as_counts
from bayesnb.printing import printable
from bayesnb.readers import Options, read_table
from bayesnb.studies import Study, evaluate, study

_HEADINGS = {
    "log_loss": "log loss",
    "auc": "AUC",
    "brier": "Brier score",
    "accuracy": "accuracy",
    "ece": "calib. error",
    "ece_chance": "by chance",
}


def run_study(
    file: str | None,
    target: str | None,
    spec_file: SpecFile,
    out: Path | None,
    as_json: bool,
    reading: Reading,
    methods: list[str] | None,
    cv: int,
    roles: dict[str, str | None],
    seed: int,
    informative_missing: bool,
    positive: str | None,
    monotone: list[str],
    ci_prob: float,
) -> None:
    out = _report_path(out, as_json, "study", file, spec_file.path)
    by_row = {}
    if file is None:
        if target or monotone or any(roles.values()) or any(reading.values()):
            raise ValueError("flags about columns need a FILE; give one, or - for standard input")
        spec = spec_file.read()
        cancer = load_breast_cancer(as_frame=True)
        X = cancer.data
        y = cancer.target.map(dict(enumerate(cancer.target_names)))
        title = "Breast cancer"
        say(f"No file given: studying scikit-learn's breast-cancer data, {len(y)} rows.")
    elif target is None:
        raise ValueError("say which column holds the labels, with --target COL")
    else:
        with holding_notices():
            data = read_training(file, target, spec_file, Options(**reading), roles)
            X = data.X
            y = data.y
            spec = data.spec
            title = _title(file)
            by_row = _keywords(data.roles)
            if spec.get("weight_kind") == "sampling" and "sample_weight" in by_row:
                # The scores, too, are then as sure as the effective number of rows allows.
                by_row["sample_weight"] = as_counts(data.roles["weights"].to_numpy(), "sampling")
            if monotone:
                spec["monotone"] = spec.get("monotone", {}) | monotone_columns(monotone, data)
            say_account(file, data.table.account())
    spec |= {"missing": "informative"} if informative_missing else {}
    event = None if positive is None else find_class(positive, y.unique().tolist(), "--positive")
    with naming_target(y), redirect_stdout(sys.stderr):
        result = study(
            X,
            y,
            models=methods,
            cv=cv,
            random_state=seed,
            spec=spec,
            positive=event,
            ci_prob=ci_prob,
            **by_row,
        )
    _present(result, title, out, as_json)


def run_evaluate(
    file: str,
    target: str,
    proba: list[str],
    positive: str | None,
    roles: dict[str, str | None],
    out: Path | None,
    as_json: bool,
    reading: Reading,
    ci_prob: float,
) -> None:
    out = _report_path(out, as_json, "evaluate", file)
    with holding_notices():
        with progress("Reading"):
            table = read_table(file, Options(**reading), target)
        named = {role: role_column(role, name, table) for role, name in roles.items() if name}
        forecasts = find_forecasts(table, proba, positive, list(named.values()))
        by_row = _keywords(role_values(table, named))
        result = evaluate(
            forecasts.y,
            forecasts.proba,
            labels=forecasts.labels,
            positive=forecasts.positive,
            ci_prob=ci_prob,
            **by_row,
        )
        say_account(file, [*table.account(), *forecasts.account])
    _present(result, _title(file), out, as_json)


def _keywords(roles: dict[str, Any]) -> dict[str, Any]:
    return {"sample_weight" if role == "weights" else role: v for role, v in roles.items()}


def _title(file: str) -> str:
    return "Standard input" if file == "-" else Path(file).name


def _report_path(out: Path | None, as_json: bool, command: str, *inputs: Any) -> Path | None:
    out = out or (None if as_json else Path(f"bayesnb-{command}.html"))
    if out:
        check_output(out, *inputs)
    return out


def _present(result: Study, title: str, out: Path | None, as_json: bool) -> None:
    with progress("Scoring") as rename, redirect_stdout(sys.stderr):
        summary = result.to_dict()
        if out:
            rename("Writing the report")
            result.to_html(out, title=title)
    if as_json:
        print(json.dumps(summary, indent=2, allow_nan=False), flush=True)
    else:
        _print_findings(result)
    if out:
        say(f"Wrote the report to {out}")


def _print_findings(result: Study) -> None:
    width = min(shutil.get_terminal_size().columns, 100)
    for sentence in result.verdict:
        print("\n" + textwrap.fill(printable(sentence), width))
    if (event := result._analysis.event) is not None:
        print("\n" + printable(f"The event is {event!r}."))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("model", overflow="fold")
    for heading in _HEADINGS.values():
        table.add_column(heading, justify="right")
    for name, scores in result.table.assign(auc=result._analysis.auc["estimate"]).iterrows():
        table.add_row(Text(printable(name)), *(f"{scores[key]:.3f}" for key in _HEADINGS))
    Console().print("", table, "")

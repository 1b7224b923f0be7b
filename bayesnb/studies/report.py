"""Lay a study out as one offline page."""

from functools import partial
from itertools import cycle
from numbers import Integral
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes

from bayesnb import plots
from bayesnb.calibration.decisions import threshold_table
from bayesnb.plots.style import colours, printable
from bayesnb.spreadsheets import as_csv
from bayesnb.studies.analysis import Analysis
from bayesnb.studies.diagnosis import Section
from bayesnb.studies.figures import Picture, picture
from bayesnb.studies.period_figures import draw_calibration, draw_log_loss
from bayesnb.studies.verdict import diagnosis
from bayesnb.version import __version__

_MEASURES = {
    "auc": "AUC",
    "observed_expected": "Observed / expected",
    "in_the_large": "Calibration in the large",
    "slope": "Slope",
    "brier": "Brier score",
    "log_loss": "Log loss",
}
_MAX_VALIDATED = 100  # classes, or classes times subgroups
_RARE = 0.05


def render(
    analysis: Analysis, verdict: list[str], sections: list[Section], title: str | None
) -> str:
    """The report's HTML. The `sections` are those that come from a fit to all rows."""
    environment = Environment(
        loader=PackageLoader("bayesnb.studies"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "fixed": "{:z.3f}".format,
        "figure": _figure,
        "percent": _percent,
        "csv": _download,
    }
    table = analysis.table
    palette = dict(zip(table.index, colours(len(table)), strict=True))
    has_event = analysis.event is not None
    brier = table[["brier", "miscalibration", "discrimination"]].rename(columns={"brier": "score"})
    brier["uncertainty"] = brier.eval("score - miscalibration + discrimination")
    return environment.get_template("report.html").render(
        title=title or "Calibration study",
        version=__version__,
        analysis=analysis,
        verdict=verdict,
        facts=_facts(analysis),
        best=table.min().to_dict() | {"accuracy": table["accuracy"].max()},
        differences=analysis.log_loss_differences,
        diagnoses={name: diagnosis(analysis, name) for name in table.index},
        parts=brier.reset_index(),
        by_class=_by_class(analysis),
        measures=_MEASURES,
        validation=_validation(analysis),
        subgroups=_validation_by_part(analysis, analysis.subgroups, "subgroup"),
        subgroup_scores=_log_loss_by_part(analysis.subgroups, "subgroup"),
        periods=_validation_by_part(analysis, analysis.periods, "period"),
        period_scores=_log_loss_by_part(analysis.periods, "period"),
        period_figures=_period_figures(analysis, palette),
        reliability={name: _reliability(analysis, name, color) for name, color in palette.items()},
        decision_curve=_decision_curve(analysis) if has_event else None,
        thresholds=_thresholds(analysis) if has_event else None,
        abstention=picture(partial(_draw_abstention, analysis, palette), (5.2, 3.6)),
        sections=sections,
    )


def _reliability(analysis: Analysis, name: str, color: Any) -> Picture:
    forecasts = analysis.forecasts(name, once=True)
    scale: Any = "linear"
    if forecasts.has_event:
        (event,) = forecasts.events()
        share = np.average(event.happened, weights=event.weights)
        if min(share, 1 - share) < _RARE:
            scale = "logit"
    draw = partial(
        plots.reliability,
        **analysis.arguments(name, once=True),
        positive=analysis.event,
        color=color,
        scale=scale,
    )
    return picture(draw, (3.5, 3.5), printable(name))


def _decision_curve(analysis: Analysis) -> Picture:
    arguments = analysis.arguments(analysis.best)
    arguments["proba"] = {name: analysis.arguments(name)["proba"] for name in analysis.names}
    draw = partial(
        plots.decision_curve, **arguments, positive=analysis.event, groups=analysis.units
    )
    return picture(draw, (5.2, 3.6))


def _thresholds(analysis: Analysis) -> pd.DataFrame:
    (event,) = analysis.forecasts(analysis.best).events()
    return threshold_table(event)


def _draw_abstention(analysis: Analysis, palette: dict[str, Any], ax: Axes) -> None:
    # Dashes let a curve show through another that lies on top of it.
    for (name, color), dashes in zip(palette.items(), cycle(["-", "--"])):
        line = {"label": printable(name), "color": color, "linestyle": dashes}
        plots.abstention(**analysis.arguments(name), **line, ax=ax)


def _period_figures(analysis: Analysis, palette: dict[str, Any]) -> list[Picture]:
    if not analysis.periods:
        return []
    return [
        picture(partial(draw, analysis, palette), (5.2, 3.6))
        for draw in (draw_calibration, draw_log_loss)
    ]


def _validation(analysis: Analysis) -> pd.DataFrame | None:
    """The measures of every model for one event, or of the best model for each class."""
    if analysis.event is not None:
        return analysis.validation(analysis.names)
    if analysis.predictions.sizes["label"] > _MAX_VALIDATED:
        return None
    return analysis.validation([analysis.best])


def _validation_by_part(
    analysis: Analysis, parts: dict[Any, Analysis], noun: str
) -> pd.DataFrame | None:
    """The best model's measures in each subgroup or period, which is indexed with its size."""
    classes = analysis.predictions.sizes["label"]
    if not parts or (analysis.event is None and classes * len(parts) > _MAX_VALIDATED):
        return None
    tables = {}
    for name, part in parts.items():
        sizes = [part.rows]
        if analysis.event is not None:
            outcomes = part.predictions["y"].drop_duplicates("obs").values
            sizes.append(int((outcomes == analysis.event).sum()))
        tables[str(name), *sizes] = part.validation([analysis.best])
    levels = [noun, "rows"] if analysis.event is None else [noun, "rows", "events"]
    return pd.concat(tables, names=levels)


def _log_loss_by_part(parts: dict[Any, Analysis], noun: str) -> pd.DataFrame:
    rows = []
    for key, part in parts.items():
        losses = {f"'{name}'": part.log_loss(name) for name in part.names}
        rows.append({noun: str(key), "rows": part.rows} | losses)
    return pd.DataFrame(rows)


def _download(table: pd.DataFrame) -> str:
    return f"data:text/csv;charset=utf-8,{quote(as_csv(table))}"


def _facts(analysis: Analysis) -> list[str]:
    data = analysis.predictions
    facts = [f"{data.attrs['rows']:,} rows", f"{data.sizes['label']:,} classes"]
    if analysis.event is not None:
        facts.append(f"the event is “{analysis.event}”")
    if "group" in data:
        facts.append(f"{len(np.unique(data['group'])):,} groups")
    if analysis.periods:
        facts.append(f"{len(analysis.periods)} periods, each predicted from the rows before it")
    elif "fold" in data:
        facts.append(f"out-of-fold predictions from {data['fold'].values.max() + 1} folds")
    return facts


def _by_class(analysis: Analysis) -> pd.DataFrame:
    columns = {}
    for name in analysis.names:
        forecasts = analysis.forecasts(name)
        seen, codes, rows = np.unique(forecasts.codes, return_inverse=True, return_counts=True)
        total = np.bincount(codes, forecasts.weights * forecasts.losses("log"))
        columns[f"'{name}'"] = total / np.bincount(codes, forecasts.weights)
    return pd.DataFrame(
        {"class": forecasts.labels[seen].astype(str), "predictions": rows} | columns
    )


def _figure(value: float) -> str:
    """A table cell: three decimals where they suit, and three significant digits elsewhere."""
    if isinstance(value, Integral) or 1000 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    if not np.isfinite(value):
        return "–"
    return f"{value:z.3f}" if value == 0 or 0.001 <= abs(value) < 1000 else f"{value:.3g}"


def _percent(share: float) -> str:
    """A table cell that rounding never turns into none or all."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.999 < share < 1:
        return "over 99.9%"
    return f"{share:.1%}" if np.isfinite(share) else "–"

"""The flags on how to read a file, which several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

Reading = dict[str, Any]
"""The flags that were given, as keywords of `bayesnb.readers.Options`."""


def _flag(name: str, kind: Any, metavar: str, text: str) -> inspect.Parameter:
    option = typer.Option(
        f"--{name}", metavar=metavar, help=text, rich_help_panel="Reading the file"
    )
    return inspect.Parameter(
        name.replace("-", "_"),
        inspect.Parameter.KEYWORD_ONLY,
        default=False if kind is bool else None,
        annotation=Annotated[kind if kind is bool else kind | None, option],
    )


FILE_FLAGS = [
    _flag("sep", str, "CHAR", "What separates cells: one character, 'tab' or 'space'."),
    _flag("decimal", str, "MARK", "The decimal mark: '.' or ','."),
    _flag("encoding", str, "NAME", "The text encoding, such as cp1250."),
    _flag("no-quotes", bool, "", "Read quotes as ordinary characters."),
    _flag("sheet", str, "NAME", "The sheet of a workbook."),
    _flag("header-line", int, "N", "The line that holds the column names, from 1."),
    _flag("no-header", bool, "", "The file has no column names."),
    _flag("names", str, "A,B,...", "A name for every column, in order."),
    _flag("missing", list[str], "WORD", "One more word that means missing. Repeatable."),
    _flag(
        "not-missing", list[str], "WORD", "A word, such as NA, that is a real level. Repeatable."
    ),
    _flag("date-order", str, "ORDER", "DMY or MDY, for dates such as 01/02/2024."),
    _flag("keep-case", bool, "", "Levels that differ in letter case are different."),
]
COLUMN_FLAGS = [
    _flag(
        "numeric", list[str], "COLS", "Read as numbers, or dates as days; other cells are missing."
    ),
    _flag("categorical", list[str], "COLS", "Read as levels, even if they are numbers."),
    _flag("text", list[str], "COLS", "Read as prose, and count its words."),
    _flag("dates", list[str], "COLS", "Learn from the hour, the weekday and the season."),
    _flag("ignore", list[str], "COLS", "Leave out."),
]


def with_flags(*flags: inspect.Parameter) -> Callable[[Callable], Callable]:
    """Give a command the `flags`, whose values it gets together as its parameter `reading`."""

    def decorate(command: Callable) -> Callable:
        @wraps(command)
        def run(**arguments: Any) -> None:
            given = {f.name: value for f in flags if (value := arguments.pop(f.name)) is not None}
            if "sep" in given:
                given["sep"] = {"tab": "\t", "\\t": "\t", "space": " "}.get(
                    given["sep"], given["sep"]
                )
            if "date_order" in given:
                given["date_order"] = given["date_order"].upper()
            if "names" in given:
                given["names"] = given["names"].split(",")
            command(reading=given, **arguments)

        kept = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
        run.__signature__ = inspect.Signature([*kept, *flags])  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in (*kept, *flags)}
        return run

    return decorate

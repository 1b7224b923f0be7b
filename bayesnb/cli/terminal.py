"""How a command behaves on standard error: accounts, notices, progress, and the way it ends."""

import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

from bayesnb.notices import Notice
from bayesnb.progress import showing_progress

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_IN_FLAGS = {
    "give it a family in features=": "give it to --numeric, --categorical or --text",
    "give it Calendar() in features=": "give it to --dates",
    "take it out of X and pass it as groups=": "give it to --groups",
    "spec={'missing': 'informative'}": "--informative-missing",
    "give positive= to": "give --positive to",
    "call fit on all": "run bayesnb fit on all",
    "leave those cells empty, since": "give it to --missing, since",
    "pass their sample_weight= on the same scale, or sample_weight=1 if that is right": (
        "give their column to --weights, unless that is right"
    ),
    "pass their groups=": "give their column to --groups",
    "sample_weight": "--weights",
}


def printable(text: str) -> str:
    """Spell out control characters, so that a cell cannot inject terminal escape sequences."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def say(text: str) -> None:
    """Print to standard error, which leaves standard output to the result."""
    print(printable(text), file=sys.stderr)


def say_account(file: str, lines: list[str]) -> None:
    """Print how a file was read."""
    say(f"Read {'standard input' if file == '-' else file}: " + "\n  ".join(lines))


def _say_warning(message: Any, category: type[Warning], *_: Any) -> None:
    text = str(message)
    for python, flags in _IN_FLAGS.items():
        text = text.replace(python, flags)
    say(f"{'note' if issubclass(category, Notice) else 'warning'}: {text}")


@contextmanager
def holding_notices() -> Iterator[list[warnings.WarningMessage]]:
    """Print each notice once, after the block has succeeded, so that an error stands alone."""
    with warnings.catch_warnings(record=True) as caught:
        yield caught
    # Each chunk of a file may give the same notice with another example.
    for each in {str(w.message).partition(", with values such as")[0]: w for w in caught}.values():
        _say_warning(each.message, each.category)


@contextmanager
def progress(task: str, shown: bool = True) -> Iterator[Callable[[str], None]]:
    """Show a bar and the time spent, on a terminal only. Yields a function that renames `task`."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    if not (shown and sys.stderr.isatty()):
        yield lambda _: None
        return
    with (
        Progress(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
        ) as bar,
        showing_progress(False),
    ):
        number = bar.add_task(task, total=None)
        yield lambda text: bar.update(number, description=text)


@contextmanager
def handle_errors() -> Iterator[None]:
    """End with one line for anything that the user can correct, and with none for a closed pipe."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", Notice)
            warnings.showwarning = _say_warning  # type: ignore[assignment]
            yield
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(141) from None
    except (ValueError, OSError, MemoryError) as error:
        say(f"error: {' '.join(_cause(error).splitlines())}")
        raise typer.Exit(1) from None


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory; use fewer rows or columns, or the point method"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    call_to_load = r"call bayesnb\.load\(path, families=\[([\w.]+)\]\)"
    return re.sub(call_to_load, r"give --families the module that defines \1", str(error))

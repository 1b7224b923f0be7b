"""What the user may say about a file, where its content does not settle the matter."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """Overrides for reading, one for each command-line flag. The defaults mean "find out"."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    no_quotes: bool = False
    sheet: str | None = None
    header_line: int | None = None
    no_header: bool = False
    names: Sequence[str] = ()
    missing: Sequence[str] = ()
    not_missing: Sequence[str] = ()
    keep_case: bool = False
    numeric: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    ignore: Sequence[str] = ()
    dates: Sequence[str] = ()
    date_order: str | None = None

    def __post_init__(self) -> None:
        if self.sep is not None and (len(self.sep) != 1 or self.sep in '"\r\n'):
            raise ValueError(f"--sep takes one character, 'tab' or 'space', not {self.sep!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal takes '.' or ',', not {self.decimal!r}")
        if self.date_order not in (None, "DMY", "MDY"):
            raise ValueError(f"--date-order takes DMY or MDY, not {self.date_order!r}")
        if self.no_header and self.header_line:
            raise ValueError("--no-header and --header-line contradict each other; give one")

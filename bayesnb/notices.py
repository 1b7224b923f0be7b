"""The one warning category through which bayesnb tells the user what it decided."""

import inspect
import warnings

# These stand between a user's call and ours, as a pipeline or a decorator does.
_INTERMEDIARIES = ("bayesnb", "contextlib", "functools", "joblib", "sklearn")


class Notice(UserWarning):
    """Something that bayesnb chose or found, and that the user should know."""


def notify(message: str) -> None:
    """Issue a `Notice` that points at the line of the user's code which led to it."""
    level = 1
    frame = inspect.currentframe()
    while frame is not None and frame.f_back is not None:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in _INTERMEDIARIES:
            break
        frame = frame.f_back
        level += 1
    warnings.warn(message, Notice, stacklevel=level)

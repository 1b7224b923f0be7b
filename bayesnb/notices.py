"""The one warning category through which bayesnb tells the user what it decided."""

import warnings


class Notice(UserWarning):
    """Something that bayesnb chose or found, and that the user should know."""


def notify(message: str) -> None:
    """Issue a `Notice`."""
    warnings.warn(message, Notice, stacklevel=2)

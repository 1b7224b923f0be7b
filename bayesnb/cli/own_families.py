"""The families and likelihood functions in the modules that the user names with `--families`."""

import inspect
import sys
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

from bayesnb.families import Family, Likelihood


def import_families(modules: Iterable[str] | None) -> list[Any]:
    """Run each module, which can be imported from the working folder or is a `.py` file."""
    families: list[Any] = []
    for name in modules or ():
        path = Path(name)
        folder, module = (path.parent, path.stem) if path.suffix == ".py" else (Path(), name)
        sys.path.insert(0, str(folder.resolve()))
        try:
            members = vars(import_module(module)).values()
        except Exception as error:  # the user's code may fail in any way
            raise ValueError(f"--families: cannot import {name} ({error}); correct it") from error
        finally:
            sys.path.pop(0)
        defined = [each.function for each in members if isinstance(each, Likelihood)]
        defined += filter(_is_family_or_likelihood, members)
        if not defined:
            raise ValueError(
                f"--families: {name} defines no family, and no function of (x, label); name the "
                "module that does"
            )
        families += defined
    return families


def _is_family_or_likelihood(member: Any) -> bool:
    """Tell whether a module's member is a family of the user's, or can take `(x, label)`."""
    if isinstance(member, type):
        return issubclass(member, Family) and not member.__module__.startswith("bayesnb.")
    if not inspect.isfunction(member):
        return False
    try:
        inspect.signature(member).bind("x", "label")
    except TypeError:
        return False
    return True

"""pyproject.toml declares what the package imports."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
REQUIRED = [Requirement(line) for line in PROJECT["dependencies"]]
OPTIONAL = [
    Requirement(line)
    for extra in ("dask", "polars", "readstat")
    for line in PROJECT["optional-dependencies"][extra]
]


def imports(path):
    """The top-level names that a file imports, also inside its functions."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_third_party_import_is_declared():
    declared = {canonicalize_name(each.name) for each in REQUIRED + OPTIONAL}
    # A module of the other PyMC stack is not installed, and goes by its own name.
    providers = packages_distributions()
    undeclared = {
        name: str(path.relative_to(ROOT))
        for path in (ROOT / "bayesnb").rglob("*.py")
        for name in imports(path)
        if name not in sys.stdlib_module_names | {"bayesnb"}
        and declared.isdisjoint(map(canonicalize_name, providers.get(name, [name])))
    }
    assert undeclared == {}


def test_every_dependency_has_a_floor():
    assert [each.name for each in REQUIRED + OPTIONAL if ">=" not in str(each.specifier)] == []


def test_the_lock_holds_only_pins():
    lines = (ROOT / "requirements.lock").read_text(encoding="utf-8").splitlines()
    assert [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.]+( ; [^/]+)?", line)] == []

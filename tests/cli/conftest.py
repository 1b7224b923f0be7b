import shlex

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from bayesnb.cli.app import app


@pytest.fixture
def birds(tmp_path, monkeypatch):
    """A mixed table, saved as birds.csv in a working folder of its own."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    big = np.arange(60) % 2
    table = pd.DataFrame(
        {
            "id": [f"{i:03}" for i in range(60)],
            "mass": (3 + big + rng.normal(size=60)).round(2),
            "zone": rng.integers(1, 3, 60) + big,
            "island": np.where(rng.random(60) < 0.3 + 0.4 * big, "North", "South"),
            "species": np.where(big, "tern", "auk"),
        }
    )
    table.to_csv("birds.csv", index=False)
    return table


@pytest.fixture
def run(birds):
    """Run a command that must succeed."""

    def run(command, input=None):
        result = CliRunner().invoke(app, shlex.split(command), input, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result

    return run


@pytest.fixture
def refusal(birds):
    """Run a command that must fail with one line, and give that line."""

    def refusal(command):
        result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
        assert (result.exit_code, result.stdout) == (1, "")
        [line] = result.stderr.splitlines()
        return line

    return refusal

import os
from pathlib import Path

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("BAYESNB_DATA")
    if not folder:
        pytest.skip("set BAYESNB_DATA to the folder of real data sets to run this test")
    return Path(folder)

"""Fit Parquet data that is several times the workers' memory limit, and report peak memory.

It writes 4.8 GB to a temporary folder.
"""

import resource
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import bayesnb as bnb

WORKERS, LIMIT = 2, 800e6
FILES, ROWS, COLUMNS = 200, 60_000, 50


def write(folder):
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 0.3, (5, COLUMNS))
    for number in range(FILES):
        y = rng.integers(5, size=ROWS)
        table = pd.DataFrame(rng.normal(centres[y])).add_prefix("x").assign(label=y)
        table.to_parquet(folder / f"{number}.parquet", compression=None, use_dictionary=False)
    return sum(path.stat().st_size for path in folder.iterdir())


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts kilobytes


if __name__ == "__main__":
    settings = {"threads_per_worker": 1, "memory_limit": LIMIT, "dashboard_address": None}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=WORKERS, host="127.0.0.1", **settings) as cluster,
        Client(cluster) as client,
    ):
        size, table = write(Path(folder)), dd.read_parquet(folder)
        print(f"{size / 1e9:.1f} GB; {WORKERS} workers of {LIMIT / 1e6:.0f} MB each")
        for kind in (bnb.NaiveBayes, bnb.BayesianNaiveBayes, bnb.CalibratedNaiveBayes):
            start = time.perf_counter()
            model = kind().fit(table.drop(columns="label"), table["label"])
            elapsed, peak = time.perf_counter() - start, max(client.run(peak_bytes).values())
            rows = model.class_count_.sum()
            print(f"{kind.__name__}: {rows:,.0f} rows, {elapsed:.0f} s, peak {peak / 1e6:.0f} MB")

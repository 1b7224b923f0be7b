"""Dates and durations, as they are written and as formats store them."""

import io

import numpy as np
import pandas as pd
import pytest

from bayesnb.inputs.dates import read_times
from bayesnb.readers import Column, ReadSettings, read_chunks

TIMES = pd.to_datetime(["2024-02-01 09:30", "2024-07-13 21:00"])


def file(*cells):
    return "when;x\n" + "".join(f"{cell};1\n" for cell in cells)


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%y %H:%M",
        "%d-%b-%Y %H:%M",
        "%A, %B %d, %Y %H:%M",
    ],
)
def test_each_spelling_gives_the_same_times(read, pattern):
    cells = read(file(*TIMES.strftime(pattern), "n/a"), dates=["when"])["when"]
    assert cells.tolist() == [*TIMES, pd.NaT]


def test_a_date_that_reads_two_ways_is_refused_only_if_it_is_used(read):
    content = file("01/02/2024", "03/04/2024")
    assert len(read(content)) == 2
    for flag in ("dates", "numeric"):
        with pytest.raises(ValueError, match=r"'01/02/2024' on line 2.*--date-order DMY"):
            read(content, **{flag: ["when"]})
    assert read(content, dates=["when"], date_order="DMY")["when"].dt.month.tolist() == [2, 4]
    assert read(content, dates=["when"], date_order="MDY")["when"].dt.month.tolist() == [1, 3]
    with pytest.raises(ValueError, match="'01/13/2024' on line 3, which is not in the order DMY"):
        read(file("13/01/2024", "01/13/2024"), dates=["when"])


def test_a_later_file_follows_the_order_of_training(write, notices):
    recipe = ReadSettings(["when", "x"], date_orders={"when": "MDY"})
    columns = {"when": Column("date"), "x": Column("number")}
    [(values, _)] = read_chunks(write(file("01/02/2024")), columns, recipe)
    assert values["when"].item() == pd.Timestamp("2024-01-02")
    assert "order of the training file" in notices()


def test_zones_and_summer_time_keep_the_local_clock(read):
    local = TIMES.tz_localize("Europe/Paris")
    stored = read(pd.DataFrame({"when": local}).to_parquet(), dates=["when"])["when"]
    written = read(file(*local), dates=["when"])["when"]
    assert read_times(stored).zone == "Europe/Paris"
    for cells in (stored, written):
        np.testing.assert_array_equal(read_times(cells).clock, TIMES)
        np.testing.assert_array_equal(read_times(cells).instant, local.tz_convert(None))


def test_dates_and_durations_are_numbers_of_days(read):
    assert read(file("1970-01-11", "1970-01-02 12:00"), numeric=["when"])["when"].tolist() == [
        10,
        1.5,
    ]
    assert read(file("36:00", "6:00:00"), numeric=["when"])["when"].tolist() == [1.5, 0.25]
    stays = pd.DataFrame({"stay": pd.to_timedelta([36, 6], unit="h"), "x": 1})
    for content in (stays.to_csv(index=False), stays.to_parquet()):
        assert read(content)["stay"].tolist() == [1.5, 0.25]


def test_dates_of_parquet_and_of_a_workbook(read):
    days = pd.DataFrame({"when": [*TIMES.date, None], "x": 1})
    days.to_excel(buffer := io.BytesIO(), index=False)
    for content in (days.to_parquet(), buffer.getvalue()):
        assert read(content, dates=["when"])["when"].tolist() == [*TIMES.normalize(), pd.NaT]


def test_cells_that_are_no_dates(read, notices):
    cells = read(file("2024-02-30", "soon", "2024-02-03"), dates=["when"])["when"]
    assert cells.isna().tolist() == [True, True, False]
    assert "'2024-02-30' on line 2 and 1 more" in notices()
    with pytest.raises(ValueError, match="should hold dates, but has '12' on line 2"):
        read(file(12, 13, 14), dates=["when"])

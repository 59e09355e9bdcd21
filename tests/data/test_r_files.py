"""R's files, as tests/r/data_files.R wrote them. Every expected value is typed in that script."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from ipdma.data.harmonise import Harmoniser
from ipdma.data.kinds import categories
from ipdma.data.load import load_cohort
from ipdma.data.read import read_table
from ipdma.data.sources import open_sources
from ipdma.errors import DataError
from ipdma.params.data import Reading
from tests.data.projects import settings

FILES = Path(__file__).parent / "r_files"


@pytest.fixture(params=["columns.rds", "columns_version_2.rds"])
def table(request):
    return read_table(FILES / request.param)


def test_values_are_those_that_r_shows(table):
    expected = {
        "id": ["1", "2", "3", "4"],
        "age": ["50.5", "61", None, "70"],
        "dead": ["true", "false", None, "true"],
        "city": ["Zürich", "Malmö", None, "Oslo"],
        "as_text": ["7", None, "9", "10"],
        "sorted": ["1", "2", "3", "4"],
        "smoke": ["Never", "Current", "Former", "Never"],
        "sex": ["Male", "Female", "Female", "Male"],
        "user_na": ["Low", None, "High", None],
        "tagged": ["Low", None, None, "High"],
        "weight": ["70", "80", "90", "100"],
        "grade": ["low", "high", "low", None],
        "foreign": ["Rural", "Urban", "Urban", "Rural"],
        "platelets": ["150", "400", None, "-1"],
        "z": ["-1", "0", "1", None],
        "S.time": ["5", "6", "7", "8"],
        "S.status": ["1", "0", "1", "0"],
        "with_na": ["a", None, "b", "a"],
        "nested.x": ["4", "3", "2", "1"],
        "visit": ["1969-12-23", "2020-01-01", None, "2020-01-02"],
    }
    found = {name: categories(table.values(name)) for name in expected}
    assert {name: [None if pd.isna(x) else x for x in values] for name, values in found.items()} == expected
    assert list(table.identifiers("long_id")) == [0, 1, -1, 0]


def test_labels_orders_and_missing_codes_carry_over(table):
    labels = [table.column(name).label for name in ("smoke", "weight", "grade", "age")]
    assert labels == ["Smoking", "Body weight", "Tumour grade", None]
    assert table.column("grade").order == ("low", "high")
    assert list(table.column("user_na").coded_missing) == [False, True, False, True]
    assert list(table.column("tagged").coded_missing) == [False, True, False, False]


@pytest.mark.parametrize("name", ["listed", "complex", "bytes"])
def test_a_column_that_is_no_data_is_named_once_it_is_used(table, name):
    with pytest.raises(DataError, match=f"`{name}` in columns.* is an R object"):
        table.cells(name)


def test_a_time_of_the_package_units_is_a_duration():
    given = settings(study=None, predictors={"stay": {"unit": "days"}})
    columns = Harmoniser(given, open_sources(given, FILES / "units.rds"))
    assert columns.column("stay").numbers == pytest.approx([0.5, 2, np.nan], nan_ok=True)
    assert list(columns.column("weight").numbers) == [70, 80, 90]
    assert list(columns.column("rate").numbers) == [1, 2, 3]


def test_models_and_functions_in_a_workspace_are_passed_over():
    assert list(read_table(FILES / "workspace.RData").numbers("age")) == [50, 61, 58, 70, 66]


def test_two_frames_need_a_name():
    with pytest.raises(DataError, match='"base", "d"'):
        read_table(FILES / "two_frames.RData")
    assert len(read_table(FILES / "two_frames.RData", Reading(sheet="d"))) == 4


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    whole, path = gzip.decompress((FILES / "columns.rds").read_bytes()), tmp_path / "cut.rds"
    for size in range(1, len(whole), 37):
        path.write_bytes(whole[:size])
        with pytest.raises(DataError, match=r"cut\.rds"):
            read_table(path)


def test_opposite_codes_of_two_files_meet_by_their_labels(tmp_path):
    frame = pd.DataFrame({"sex": np.repeat([1, 2], 40), "dead": np.repeat([1, 0, 1, 0], [30, 10, 10, 30])})
    labels = {"sex": {1: "Male", 2: "Female"}}
    pyreadstat.write_sav(frame, str(tmp_path / "a.sav"), variable_value_labels=labels)
    files = {"A": tmp_path / "a.sav", "B": FILES / "female_first.rds"}
    cohort = load_cohort(settings(data=files, study=None, predictors=["sex"]))
    assert cohort.frame.groupby("sex", observed=True)["dead"].mean().to_dict() == {
        "Male": 0.75,
        "Female": 0.25,
    }

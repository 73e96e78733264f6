"""A header of several rows is joined into column names, without losing a row of data."""

import openpyxl
import pandas as pd
import pytest
from sample_tables import saved

from lockstep.errors import BadInput
from lockstep.tables.files.header import ExpectedColumns
from lockstep.tables.files.read import ReadOptions, read_file

# The header's rows, the column that is wanted, and the names.
HEADERS = [
    ("Site,Y,Range,,Extra|,,Low,High,", "Y", "Site,Y,Range Low,Range High,Extra"),
    (",Score,Source,,|Site,,A,B,C", "Score", "Site,Score,Source A,Source B,Source C"),
    ("Site,Art,,Maths,|name,all,girls,all,y", "y", "Site name,Art all,Art girls,Maths all,y"),
    ("Site,Art,Art,Maths,Maths|,a,b,a,b", "Art b", "Site,Art a,Art b,Maths a,Maths b"),
    (",In,,Out,|Site,2019,2020,2019,2020", "Site", "Site,In 2019,In 2020,Out 2019,Out 2020"),
    ("Site,Score,Trial,,|,,1,2,3", "Score", "Site,Score,Trial 1,Trial 2,Trial 3"),
    ("Report|Site,Boys,,,Y|,Art,,Maths,|,a,b,a,", "Y", "Site,Boys Art a,Boys Art b,Boys Maths a,Y"),
    (",Art,,Maths,|Site,a,b,c,d", "Maths d", "Site,Art a,Art b,Maths c,Maths d"),
    (",Art,,Maths,|Site,a,b,c,d", "d", "Site,a,b,c,d"),
    ("Updated,May,|Site,2017,2018,2019,2020", "2020", "Site,2017,2018,2019,2020"),
]
ROWS = [[f"site {row}", row + 10, row + 20, row + 30, row + 40] for row in range(12)]


def read(path, *wanted):
    return read_file(path, ReadOptions(), ExpectedColumns(wanted)).frame


def saved_rows(folder, rows, name):
    if name.endswith(".csv"):
        return saved(folder, "".join(",".join(map(str, row)) + "\n" for row in rows), name)
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append([None if cell == "" else cell for cell in row])
    book.save(folder / name)
    return folder / name


@pytest.mark.parametrize("name", ["table.csv", "table.xlsx"])
@pytest.mark.parametrize(("header", "target", "names"), HEADERS)
def test_training_and_predicting_get_the_same_names(header, target, names, name, tmp_path):
    top = [row.split(",") for row in header.split("|")]
    frame = read(saved_rows(tmp_path, top + ROWS, name), target)
    assert ",".join(frame) == names
    assert frame.astype(str).to_numpy().tolist() == [list(map(str, row)) for row in ROWS]
    inputs = list(frame.columns.drop(target))
    for rows in (1, len(ROWS)):
        again = read(saved_rows(tmp_path, top + ROWS[:rows], name), *inputs)
        assert again[inputs].equals(frame[inputs][:rows])


@pytest.mark.parametrize("suffix", ["csv", "excel", "parquet"])
@pytest.mark.parametrize("index", [None, "site"])
@pytest.mark.parametrize("lower", [["all", "girls"], [2019, 2020]])
def test_multiindex_columns_written_by_pandas(suffix, index, lower, tmp_path):
    columns = pd.MultiIndex.from_product([["Art", "Maths"], lower])
    table = pd.DataFrame(ROWS).set_index(0).set_axis(columns, axis=1).rename_axis(index)
    path = tmp_path / f"table.{suffix.replace('excel', 'xlsx')}"
    getattr(table, f"to_{suffix}")(path)
    names = [f"{upper} {item}" for upper, item in columns]
    frame = read(path, names[0])
    assert frame[names].astype(int).to_numpy().tolist() == table.to_numpy().tolist()
    assert ("site" in frame) == bool(index)


def test_a_full_row_of_data_with_a_stray_word_is_not_a_header(tmp_path):
    header = [["", "Score", "Source", "", ""], ["Site", "", "A", "B", "C"]]
    frame = read(saved_rows(tmp_path, [*header, ["x", 1, 2, 3, "few"], *ROWS], "a.csv"), "Source A")
    assert frame["Source C"].tolist()[:2] == ["few", "40"]


def test_a_name_shared_by_several_columns_is_always_joined(tmp_path):
    path = saved(tmp_path, "Score,,x\nlow,high,\n1,2,3\n4,5,6\n7,8,9\n")
    assert list(read(path, "Score")) == ["Score low", "Score high", "x"]


def test_a_model_that_knows_only_the_upper_row_finds_its_columns(tmp_path):
    path = saved(tmp_path, "y,Range,\n,low,high\n1,2,3\n4,5,6\n7,8,9\n")
    assert read(path, "Range", "Unnamed: 2")["Unnamed: 2"].tolist() == ["3", "6", "9"]


def test_a_duplicate_column_is_read_once_unless_the_two_differ(tmp_path):
    assert list(read(saved(tmp_path, "a,b,a\n1,2,1\n3,4,3\n"), "b")) == ["a", "b"]
    with pytest.raises(BadInput, match="columns 1 and 3 are both named a"):
        read(saved(tmp_path, "a,b,a\n1,2,1\n3,4,5\n"), "b")

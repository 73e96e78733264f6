"""Each way of handling many cells at once gives what handling them one by one gives."""

import random
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from sample_tables import examples_of, saved

from lockstep.errors import BadInput
from lockstep.tables.columns.column import Column, Notation
from lockstep.tables.columns.layout import Layout
from lockstep.tables.columns.numbers import ParsedNumbers, _parse_cell
from lockstep.tables.columns.strings import to_arrow
from lockstep.tables.files import delimited
from lockstep.tables.files.header import ExpectedColumns
from lockstep.tables.files.read import ReadOptions, read_file
from lockstep.tables.files.rows import Block
from lockstep.tables.files.write import _escape_formula, to_csv_text
from lockstep.tables.schema.data_warnings import _sort_order

ODD_NUMBERS = ["", "NA", "-", "0123", "1.", "-.5", "1-2", "1e5", "1e999", "1,234", " 2.5", "-999"]


def result_or_error(function, *arguments):
    try:
        return function(*arguments)
    except BadInput as error:
        return str(error)


@pytest.mark.parametrize("seed", range(60))
def test_blocks_give_the_rows_notes_and_errors_of_single_lines(seed, tmp_path, monkeypatch):
    choose, separator = random.Random(seed), ",;\t"[seed % 3]
    words = ["a", "é", '"x|y"', '"q""q"', '5" disk', '"a"b', "", " "]
    lines = ["n|word|y", *(f"{row}|{choose.choice(words)}|p" for row in range(400 + seed))]
    odd = ["", "||", " | |", lines[0], "\ufeff1|a|p", "1|a", "1|a|p|", '1|"a\n2|b|c"|p', '1|a|"p']
    for line in choose.choices(odd, k=seed % 4):
        lines.insert(choose.randrange(1, len(lines)), line)
    lines += choose.choice([[], ["||"] * 50, ["A note"] * 30, ["A long note: see above||"] * 30])
    path = saved(tmp_path, "\n".join(lines).replace("|", separator))
    options = ReadOptions(skip=choose.choice([[], [300], range(2, 50)]))

    def read():
        file = read_file(path, options, ExpectedColumns(["y"]))
        return file.frame.to_dict("split"), file.notes

    monkeypatch.setattr(delimited, "MIN_BLOCK_BYTES", 200)
    monkeypatch.setattr(delimited, "MAX_BLOCK_BYTES", choose.choice([500, 10_000]))
    in_blocks = result_or_error(read)
    monkeypatch.setattr(delimited, "FIRST_BLOCK_LINE", 10**9)
    assert in_blocks == result_or_error(read)


def test_a_regular_file_is_read_in_blocks(tmp_path, monkeypatch):
    sizes = []
    monkeypatch.setattr(delimited, "Block", lambda *a: sizes.append(len(a[0])) or Block(*a))
    path = saved(tmp_path, "x,y\r\n" + '1,"a,b"\r\n' * 1000)
    assert len(read_file(path, ReadOptions(), ExpectedColumns(["y"])).frame) == 1000
    assert sum(sizes) > 800


def test_plain_numbers_are_parsed_as_single_cells_are():
    choose = random.Random(0)
    cells = ["".join(choose.choices("0001123.,-e", k=choose.randrange(8))) for _ in range(20_000)]
    cells += [f"{choose.uniform(-2000, 2000):.3f}" for _ in range(2000)] + ["9" * 400]
    expected = zip(*map(_parse_cell, cells), strict=True)
    for found, values in zip(ParsedNumbers.from_text(to_arrow(cells)), expected, strict=True):
        assert_array_equal(found, values)


@pytest.mark.parametrize("seed", range(20))
def test_measurements_are_inferred_as_other_columns_are(seed, tmp_path, monkeypatch):
    choose, table = random.Random(seed), {"Churn": ["Yes", "No"] * 30}
    for name in "abcd":
        scale, digits = choose.choice([0, 1, 900]), choose.randrange(5)
        table[name] = [f"{choose.gauss(1.5, scale):.{digits}f}" for _ in range(60)]
        for cell in choose.choices(ODD_NUMBERS, k=choose.randrange(3)):
            table[name][choose.randrange(60)] = cell
    path = saved(tmp_path, pd.DataFrame(table))

    def infer():
        examples = examples_of(path)
        return examples.layout, examples.decisions, examples.missing, examples.features.to_csv()

    at_once = result_or_error(infer)
    monkeypatch.setattr("lockstep.tables.columns.cells.parse_measurements", lambda *_: None)
    assert at_once == result_or_error(infer)


@pytest.mark.parametrize("missing", [(), ("-999", "x")])
@pytest.mark.parametrize("large", [5.0, np.inf])
def test_typed_numbers_are_read_as_other_columns_are(missing, large):
    values = np.random.default_rng(0).choice([1.234, -999, 0, np.nan], (9, 3))
    frame = pd.DataFrame(values, columns=list("abc")).assign(d=np.nan, e=range(9), f=large)
    layout = Layout([Column(name, "number") for name in "fedcba"], missing)
    read = partial(result_or_error, layout.read)
    found, expected = read(frame, Notation()), read(frame.convert_dtypes(), Notation())
    if large == np.inf:
        assert found == expected
    else:
        assert_frame_equal(found[0], expected[0], check_like=True)
        assert found[1] == expected[1] == ["Missing in every row: d."]


@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_csv_is_what_pandas_writes_with_formulas_escaped(separator):
    generator, choose, rows = np.random.default_rng(0), random.Random(0), 3000
    floats = generator.normal(size=rows) * 10.0 ** generator.integers(-20, 20, rows)
    floats[:6] = np.nan, np.inf, -0.0, 1e-4, 1e16, 3
    texts = ["".join(choose.choices('=+-@1.,"\t\n \u00a0aé', k=row % 5)) for row in range(rows)]
    frame = pd.DataFrame(
        {
            "=text": texts,
            "a,\tb": floats,
            "single": floats.astype("float32"),
            "whole": range(rows),
            "nullable": pd.array([1, None, -3] * 1000),
            "flag": floats > 0,
            "time": pd.to_datetime(["2024-01-01", None, "2024-01-02"] * 1000),
            "duration": pd.to_timedelta(["-3h", None, "26h"] * 1000),
            "mixed": ["-x", 1.5, None, True, -2, pd.Timestamp(0)] * 500,
        }
    )
    for table in (frame, frame[["=text"]], frame[:0]):
        safe = table.rename(columns=_escape_formula)
        for name in safe.select_dtypes(exclude=["number", "bool"]):
            safe[name] = pd.Series(map(_escape_formula, safe[name]), dtype=object)
        found = to_csv_text(table, separator).removeprefix("\ufeff")
        assert found == safe.to_csv(sep=separator, index=False)


def test_the_order_for_finding_leaks_is_the_stable_one():
    values = np.random.default_rng(0).choice([np.nan, -1.5, 0, 2, 7], 20_000)
    expected = np.argsort(pd.factorize(values, sort=True)[0], kind="stable")
    assert_array_equal(_sort_order(values), expected)

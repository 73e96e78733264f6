"""Each file format is read without changing its values, or is rejected with a clear message."""

import bz2
import gzip
import hashlib
import io
import lzma
import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from pyarrow import parquet
from sample_tables import customers, examples_of, saved

from lockstep.errors import BadInput
from lockstep.tables.columns.column import Column, Notation
from lockstep.tables.columns.frames import normalize_frame
from lockstep.tables.columns.layout import Layout
from lockstep.tables.files.header import ExpectedColumns
from lockstep.tables.files.read import ReadOptions, read_file
from lockstep.tables.files.write import to_parquet_bytes

TABLE = customers()
CSV = TABLE.to_csv(index=False).encode()
LINES = TABLE.to_json(orient="records", lines=True).encode()
JANUARY_31 = datetime(2024, 1, 31, tzinfo=UTC).timestamp()
DECIMALS = [Decimal("7.407"), Decimal("1.250")]


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def read(path):
    return read_file(path, ReadOptions(), ExpectedColumns(["Churn"]))


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": lambda data: zipped({"a/t.csv": data, "__MACOSX/a/._t.csv": "x", "README.txt": "x"}),
}
EQUIVALENT_FILES = {f"table.csv.{suffix}": pack(CSV) for suffix, pack in PACKERS.items()} | {
    "unpacked by a browser.csv.gz": CSV,
    "table.jsonl": LINES,
    "table.json": LINES,
    "table.ndjson.gz": gzip.compress(LINES),
    "table.parquet.gzip": TABLE.to_parquet(),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_a_compressed_file_or_json_lines_gives_the_table_of_the_csv(name, tmp_path):
    result = examples_of(saved(tmp_path, EQUIVALENT_FILES[name], name))
    assert_frame_equal(result.features, examples_of(saved(tmp_path, CSV)).features)
    assert result.actual.tolist() == TABLE.Churn.tolist()
    assert result.sha256 == hashlib.sha256(EQUIVALENT_FILES[name]).hexdigest()


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_file_is_refused_if_cut_short_or_too_large(suffix, tmp_path, monkeypatch):
    packed = PACKERS[suffix](CSV)
    with pytest.raises(BadInput, match="may be damaged"):
        read(saved(tmp_path, packed[:-30], f"table.csv.{suffix}"))
    monkeypatch.setattr("lockstep.tables.files.content.MAX_BYTES", len(CSV) - 1)
    with pytest.raises(BadInput, match=r"When unpacked, table.* more bytes than the limit"):
        read(saved(tmp_path, packed, f"table.csv.{suffix}"))


def test_json_lines_keep_their_types_and_may_lack_keys(tmp_path):
    text = '{"id": 9007199254740993, "x": 7.407, "at": {"town": "Köln"}}\n\n{"x": "n/a"}\n'
    frame = read(saved(tmp_path, text, "table.jsonl")).frame
    assert frame.loc[1].to_dict() == {"id": 9007199254740993, "x": 7.407, "at.town": "Köln"}
    assert frame.loc[3].dropna().to_dict() == {"x": "n/a"}


REJECTED_FILES = {
    "two.zip": (zipped({"a.csv": CSV, "b.csv": CSV}), 'holds "a.csv", "b.csv"'),
    "cut.jsonl": (LINES[:-9], "Line 120 of cut.jsonl is not valid JSON"),
    "lists.jsonl": ("[1, 2]\n", "Line 1 of lists.jsonl is not a JSON object"),
    "records.txt": (TABLE.to_json(orient="records", indent=1), "is a JSON document"),
    "columns.json": (TABLE.to_json(), "is a JSON document"),
    "weka.txt": ("% a, b\n@RELATION a\n@attribute x real\n@data\n1\n", "is an ARFF file"),
    "survey.sav.gz": (gzip.compress(b"$FL2"), "is an SPSS file"),
    "panel.dta": (b"\x72\x02\x01", "is a Stata file"),
    "table.data": (b"ARROW1\0\0", "is a Feather or Arrow file"),
    "export.xls": (TABLE.to_html(), "is an HTML or XML document"),
}


@pytest.mark.parametrize("name", REJECTED_FILES)
def test_an_unsupported_file_is_rejected_with_the_reason(name, tmp_path):
    with pytest.raises(BadInput, match=REJECTED_FILES[name][1]):
        read(saved(tmp_path, REJECTED_FILES[name][0], name))


@pytest.mark.parametrize(
    "texts",
    [
        ['"Not today, she said', "b", "c", "d"],
        ['"Opens, here', "b", 'and closes"', "d"],
        ["a", '"', '"', '"last'],
    ],
)
def test_an_open_quote_in_a_tab_separated_file_is_text(texts, tmp_path):
    lines = "".join(f"{text}\t{row}\n" for row, text in enumerate(texts))
    frame = read(saved(tmp_path, f"text\tChurn\n{lines}", "table.tsv")).frame
    assert frame.to_dict("list") == {"text": texts, "Churn": ["0", "1", "2", "3"]}


def test_a_tab_separated_file_may_still_quote_its_cells(tmp_path):
    table = pd.DataFrame({"text": ["two\nlines", "a\ttab", '5" disk'], "Churn": ["0", "1", "2"]})
    frame = read(saved(tmp_path, table.to_csv(sep="\t", index=False), "table.tsv")).frame
    assert frame.to_dict("list") == table.to_dict("list")


def test_the_hash_is_of_the_bytes_that_were_parsed(tmp_path, monkeypatch):
    path, real_open = saved(tmp_path, "x,Churn\n1,0\n"), Path.open

    def open_and_replace(self, *arguments, **options):
        file = real_open(self, *arguments, **options)
        monkeypatch.undo()
        saved(tmp_path, "x,Churn\n2,0\n", "newer.csv").replace(path)
        return file

    monkeypatch.setattr(Path, "open", open_and_replace)
    file = read(path)
    assert file.frame.x.tolist() == ["1"]
    assert file.sha256 == hashlib.sha256(b"x,Churn\n1,0\n").hexdigest()


def table_with_decimal_commas(values):
    """Text such as 8,6 in another column would make the text 7.407 a number of thousands."""
    table = pd.DataFrame({"x": values, "weight": ["8,6", "5,1"], "Churn": ["a", "b"]})
    return pd.concat([table] * 6, ignore_index=True)


def assert_read_as(frame, expected, folder):
    """Check the DataFrame as `lockstep.run` saves it, and as a model reads it."""
    examples = examples_of(saved(folder, to_parquet_bytes(frame), "frame.parquet"))
    assert_allclose(examples.features.x[:2], expected, rtol=1e-7)
    features, notes = examples.layout.read(normalize_frame(frame), Notation())
    assert_allclose(features.x[:2], expected, rtol=1e-7)
    assert notes == []


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.array(DECIMALS), [7.407, 1.25]),
        (pa.array(DECIMALS, pa.decimal256(50, 3)), [7.407, 1.25]),
        (pa.array(DECIMALS).dictionary_encode(), [7.407, 1.25]),
        (pa.array([7.407, 1.125]).dictionary_encode(), [7.407, 1.125]),
        (pa.array([7.407, 1.125], pa.float32()), [7.407, 1.125]),
        (pa.array(["7,4", "1,5"], pa.string_view()), [7.4, 1.5]),
        (pa.array([timedelta(hours=1230.5), timedelta(hours=-3)]), [1230.5, -3]),
        (pa.array([time(6, 30), time(18)]), [6.5, 18]),
        (pa.array([1, 3600 * 10**9], pa.time64("ns")), [0, 1]),
        (pa.array([date(2024, 1, 31), date(1970, 1, 1)]), [JANUARY_31, 0]),
        (pa.array([int(JANUARY_31), 0], pa.timestamp("s", "Asia/Tokyo")), [JANUARY_31, 0]),
    ],
    ids=lambda item: str(getattr(item, "type", "")),
)
def test_arrow_types_keep_their_values(array, expected, tmp_path):
    others = pa.table(table_with_decimal_commas(0).drop(columns="x"))
    table = others.append_column("x", pa.chunked_array([array] * 6))
    assert_read_as(table.to_pandas(types_mapper=pd.ArrowDtype), expected, tmp_path)
    try:
        parquet.write_table(table, tmp_path / "table.parquet")
    except pa.ArrowNotImplementedError:  # pyarrow 18 can't write this one type
        assert array.type == pa.string_view()
        return
    assert_allclose(examples_of(tmp_path / "table.parquet").features.x[:2], expected, rtol=1e-7)


@pytest.mark.parametrize(
    "values", [DECIMALS, [Decimal("7.407"), Decimal("1.25")], [Decimal("7.407"), 1.25]]
)
def test_decimal_objects_keep_their_values(values, tmp_path):
    assert_read_as(table_with_decimal_commas(values), [7.407, 1.25], tmp_path)


def test_numbers_among_text_keep_their_values(tmp_path):
    frame = table_with_decimal_commas([7.407, 1.125]).astype({"x": object})
    frame.loc[11, "x"] = "n/a"
    assert_read_as(frame, [7.407, 1.125], tmp_path)


def test_durations_are_hours_whether_typed_or_text(tmp_path):
    typed = table_with_decimal_commas(pd.to_timedelta([30.5, 48], "h"))
    trained = examples_of(saved(tmp_path, typed, "table.parquet")).layout
    features, _ = trained.read(typed[:2].assign(x=["30:30:00", "2 days"]), Notation())
    assert features.x.tolist() == [30.5, 48]
    features, _ = Layout([Column("x", "number")]).read(typed[:2], Notation())
    assert features.x.tolist() == [30.5, 48]


@pytest.mark.parametrize("names", [[None, None], ["year", None], ["year"]])
def test_only_the_named_levels_of_an_index_are_columns(names, tmp_path):
    levels = [pd.RangeIndex(1900, 2020), TABLE.index % 3]
    index = pd.MultiIndex.from_arrays(levels) if names[1:] else levels[0]
    table = TABLE[["Age", "Churn"]].set_axis(index.set_names(names))
    for content in (table.to_parquet(), to_parquet_bytes(table)):
        frame = read(saved(tmp_path, content, "table.parquet")).frame
        assert set(frame) == {"Age", "Churn", *filter(None, names)}
        assert "year" not in names or frame.year.tolist() == list(range(1900, 2020))


def workbook(name, values, number_format="General", first_year=1900):
    book = openpyxl.Workbook()
    if first_year == 1904:
        book.epoch = datetime(1904, 1, 1)
    book.active.append([name, "Churn"])
    for row, value in enumerate(values * 6):
        book.active.append([value, row % 2])
        book.active.cell(row + 2, 1).number_format = number_format
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize("number_format", ["General", "yyyy-mm-dd"])
@pytest.mark.parametrize(("first_year", "serial"), [(1900, 45322), (1904, 43860)])
def test_serial_dates_count_from_their_workbooks_first_day(
    first_year, serial, number_format, tmp_path
):
    path = saved(
        tmp_path, workbook("date", [serial, serial + 1], number_format, first_year), "a.xlsx"
    )
    examples, file = examples_of(path), read(path)
    predicted_from, _ = examples.layout.read(file.frame, file.notation)
    for features in (examples.features, predicted_from):
        assert features.date[:2].tolist() == [JANUARY_31, JANUARY_31 + 86_400]


@pytest.mark.parametrize("first_year", [1900, 1904])
@pytest.mark.parametrize("number_format", ["h:mm", "[h]:mm:ss"])
def test_a_workbooks_durations_go_past_24_hours(number_format, first_year, tmp_path):
    hours = [6.5, 24, 30.5, 1230, 2000]
    content = workbook("x", [*(item / 24 for item in hours), None], number_format, first_year)
    assert_allclose(examples_of(saved(tmp_path, content, "a.xlsx")).features.x[:5], hours)


def test_a_damaged_workbook_gets_a_message_and_nothing_else(tmp_path, capfd):
    intact, sheet = workbook("x", [45322, 45323], "yyyy-mm-dd"), "xl/worksheets/sheet1.xml"
    with zipfile.ZipFile(io.BytesIO(intact)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
        middle = archive.getinfo(sheet).header_offset + 80
    for damaged in [
        intact[: len(intact) // 2],
        intact[:middle] + b"\xff" * 20 + intact[middle + 20 :],
        zipped(parts | {sheet: parts[sheet][:900]}),
        zipped({name: parts[name] for name in parts if name != sheet}),
        zipped(parts, zipfile.ZIP_STORED).replace(b"yyyy-mm-dd", b"0000000000"),
        zipped(parts | {sheet: parts[sheet].replace(b"45322", b"-1e12")}),  # calamine panics
    ]:
        with pytest.raises(BadInput, match=r"Can't read a\.xlsx as a workbook: .* may be damaged"):
            read(saved(tmp_path, damaged, "a.xlsx"))
    assert capfd.readouterr().err == ""

"""A large table past a limit is refused before it is loaded, and one within the limits is read."""

import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from sample_tables import saved

from lockstep.errors import BadInput
from lockstep.tables.files import content
from lockstep.tables.files.header import ExpectedColumns
from lockstep.tables.files.read import ReadOptions, read_file

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 3))).add_prefix("x").assign(y="é")
CSV = TABLE.to_csv(index=False)


def zipped(text):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("table.csv", text)
    return data.getvalue()


FILES = {
    "plain.csv": CSV,
    "windows.csv": CSV.replace("\n", "\r\n\r\n").encode("cp1252"),
    "mac.csv": CSV.replace("\n", "\r"),
    "unicode.csv": CSV.encode("utf-16"),
    "quoted.csv": TABLE.assign(y="two\nlines").to_csv(index=False, quoting=1),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "packed.zip": zipped(CSV),
    "lines.jsonl": TABLE.to_json(orient="records", lines=True),
    "typed.parquet": TABLE.to_parquet(),
}


def read(path):
    return read_file(path, ReadOptions(), ExpectedColumns(["y"])).frame


def limit_cells(monkeypatch, limit):
    for module in ("core.limits", "tables.files.size_check"):
        monkeypatch.setattr(f"lockstep.{module}.MAX_CELLS", limit)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(content, "CHUNK_BYTES", 10_001)
    monkeypatch.setattr(content, "MAX_UNCHECKED_BYTES", 30_000)


@pytest.mark.parametrize("name", FILES)
def test_the_cell_limit(name, small_chunks, tmp_path, monkeypatch):
    path = saved(tmp_path, FILES[name], name)
    limit_cells(monkeypatch, TABLE.size)
    assert read(path).shape == TABLE.shape
    limit_cells(monkeypatch, TABLE.size - 500)
    monkeypatch.setattr(content, "Content", lambda *_: pytest.fail("The file was loaded."))
    with pytest.raises(BadInput, match=r"more cells than the limit of 11,500|has 12,000 cells"):
        read(path)


@pytest.mark.parametrize("name", FILES)
def test_the_column_limit(name, small_chunks, tmp_path, monkeypatch):
    monkeypatch.setattr("lockstep.core.limits.MAX_COLUMNS", 3)
    monkeypatch.setattr(content, "Content", lambda *_: pytest.fail("The file was loaded."))
    with pytest.raises(BadInput, match="has 4 columns, and the limit is 3"):
        read(saved(tmp_path, FILES[name], name))


def test_short_rows_are_not_padded_past_the_limit(tmp_path):
    header = ",".join(["y", *map("x{}".format, range(20_000))])
    with pytest.raises(BadInput, match="more cells than the limit"):
        read(saved(tmp_path, f"{header}\n" + "1,2\n" * 11_000))


def test_a_gzip_file_is_taken_at_its_word_unless_it_was_cut_short(
    small_chunks, tmp_path, monkeypatch
):
    packed = FILES["packed.csv.gz"]
    with pytest.raises(BadInput, match="may be damaged"):
        read(saved(tmp_path, packed[:-30] + b"\xff" * 4, "cut.csv.gz"))
    monkeypatch.setattr(content, "MAX_BYTES", len(CSV))
    monkeypatch.setattr(content, "_read_within_limits", lambda *_: packed)
    with pytest.raises(BadInput, match="more bytes than the limit"):
        read(saved(tmp_path, packed, "large.csv.gz"))

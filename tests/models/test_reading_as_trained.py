"""Predicting reads short years and code pages as training did, and gives the user's text back."""

import gzip
import json
from datetime import UTC, datetime

import pandas as pd
import pytest
from pydantic import TypeAdapter
from sample_tables import line_for, saved

from lockstep.app.cli.predict import main
from lockstep.errors import BadInput
from lockstep.tables.columns.column import Notation
from lockstep.tables.columns.layout import Layout

pytestmark = pytest.mark.usefixtures("no_drawing")

TOWNS = "age;town\n" + "".join(
    f"{row % 2 * 40 + row % 7};{'Poznań' if row % 2 else 'Łódź'}\n" for row in range(60)
)


@pytest.fixture
def train(command, tmp_path):
    def run(content, target, *overrides):
        path = saved(tmp_path, content)
        quick = ("impl=scratch", "train.epochs=10", "optimizer.lr=0.05")
        return command(line_for(path, *quick, *overrides, target=target)).runs[0]

    return run


@pytest.fixture
def predict(tmp_path, results):
    """Return the bytes of the cells in the first row of predictions, without the probabilities."""

    def run(content, *options, name="new.csv"):
        file, out = saved(tmp_path, content, name), tmp_path / "out.csv"
        main(["latest", str(file), f"--out={out}", f"--results={results}", *options])
        return out.read_bytes().splitlines()[1].split(b",")[:-2]

    return run


def test_text_in_a_guessed_code_page_comes_back_as_the_same_bytes(train, predict):
    train(TOWNS.encode("cp1250"), "town")
    town = "Łódź".encode("cp1250")
    assert predict(TOWNS.encode("cp1250")) == [b"0", town, town]
    assert predict("age\n0\n") == [b"0", town]
    assert predict(gzip.compress(b'{"age": 0}\n'), name="new.jsonl.gz") == [b"0", town]
    # By itself, this file would be taken for a Russian one.
    note = "Привет из Москвы".encode("cp1251")
    assert predict(b"age,note\n0," + note + b"\n") == [b"0", note, town]
    with pytest.raises(BadInput, match=r"may be misspelt.*dataset\.encoding=NAME"):
        predict(TOWNS)


def test_a_guessed_code_page_that_a_utf_8_file_confirms_is_written_as_utf_8(train, predict):
    text = TOWNS.replace("Łódź", "Köln").replace("Poznań", "Bonn")
    train(text.encode("cp1252"), "town")
    assert predict(text) == [b"0", "Köln".encode(), "Köln".encode()]


def test_a_code_page_that_training_was_given_holds_for_new_files(train, predict):
    train(TOWNS.encode("cp1250"), "town", "dataset.encoding=windows-1250")
    assert predict(TOWNS.encode("cp1250"))[1:] == ["Łódź".encode("cp1250")] * 2
    assert predict("age,note\n0,é\n")[1:] == ["é".encode(), "Łódź".encode()]


def test_labels_that_a_guessed_code_page_lacks_are_asked_about(train, predict):
    train(TOWNS, "town")
    with pytest.raises(BadInput, match="Give --encoding NAME"):
        predict(TOWNS.encode("cp1250"))
    cells = predict(TOWNS.encode("cp1250"), "--encoding=cp1250")
    assert cells[1:] == ["Łódź".encode("cp1250")] * 2


def test_one_short_year_is_read_as_in_training(train):
    rows = "".join(f"3/14/{year},{120 - year}\n" for year in range(20, 90))
    run, row = train(f"born,age\n{rows}", "age"), pd.DataFrame({"born": ["3/14/25"]})
    stored = json.loads((run.folder / "seed0/model.json").read_text("utf-8"))

    def year_read():
        features, _ = TypeAdapter(Layout).validate_python(stored["layout"]).read(row, Notation())
        return datetime.fromtimestamp(features.born[0], UTC).year

    assert year_read() == 1925
    layout = TypeAdapter(Layout).validate_python(stored["layout"])
    assert layout.read(row.assign(born="3/14/1925"), Notation())[0].born[0] < 0
    with pytest.raises(BadInput, match="has the year 2025, but training read two-digit years"):
        layout.read(row.assign(born="3/14/2025"), Notation())
    # A model that was saved without these keeps the reading that it was trained with.
    del stored["layout"]["columns"][0]["first_year"], stored["layout"]["code_page"]
    assert year_read() == 2025

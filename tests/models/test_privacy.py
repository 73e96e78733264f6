"""A stray cell of a user's file is shown in the terminal, and stored nowhere."""

from pathlib import Path
from zipfile import ZipFile, is_zipfile

import numpy as np
import pandas as pd
import pytest
from sample_tables import customers, line_for, saved

from lockstep.app.cli.main import main
from lockstep.errors import BadInput
from lockstep.results.storage.models import load_model

pytestmark = pytest.mark.usefixtures("no_drawing")


def files_with(text, folder):
    def content(file):
        if not is_zipfile(file):
            return file.read_bytes()
        with ZipFile(file) as archive:
            return b"".join(map(archive.read, archive.namelist()))

    return [file for file in folder.rglob("*") if file.is_file() and text in content(file)]


@pytest.fixture
def run(command, tmp_path):
    table = customers().astype(object)
    table.loc[[3, 30], "Age"] = ['zqzq, see "the" file', "zqzq again"]
    table.loc[40, "Joined"] = "zqzq left"
    table.loc[50:54, "Plan"] = [f"zqzq called on {day}" for day in "ABCDE"]
    text = f"zqzq's customers\n{table.to_csv(index=False)}Exported by zqzq\n"
    [run] = command(line_for(saved(tmp_path, text), "impl=scratch", "train.epochs=1")).runs
    assert "zqzq" in command.printed
    return run


def test_no_stray_cell_is_stored(run, results):
    assert main(["report", "--results", str(results), "--csv"]) == 0
    assert main(["export", "latest", "--results", str(results), "--out", f"{results}/out"]) == 0
    assert files_with(b"zqzq", results) == []
    assert len(files_with(b"Basic", results)) >= 3  # the model, in its three places
    assert "In Age, 2 cells are not numbers" in next(results.rglob("report.html")).read_text(
        "utf-8"
    )


def test_the_value_of_an_ambiguous_cell_is_not_stored(command, tmp_path):
    table = customers()[["Plan", "Churn"]].assign(Salary="50,000")
    table.loc[0, "Salary"] = "87,654"
    outcome = command(line_for(saved(tmp_path, table.to_csv(index=False)), "impl=scratch"))
    assert '"87,654" in line 2 was read as "87654"' in command.printed
    assert [line for line in outcome.decisions if "87654" in line or "87,654" in line] == []


def test_predicting_allows_as_many_stray_words_as_training_had(run):
    model, rows = load_model(run), customers()[:9]
    with pytest.warns(UserWarning, match="Missing in every row"):
        missing = model.predict(rows[:1].assign(Age=np.nan))
    with pytest.warns(UserWarning, match="Such cells count as missing"):
        pd.testing.assert_frame_equal(model.predict(rows[:1].assign(Age="ask me")), missing)
    for changed in ({"Age": [*"abcdefghi"]}, {"Age": "12 kg"}, {"Balance (€)": "ask me"}):
        with pytest.raises(BadInput, match="In training it held plain numbers"):
            model.predict(rows.assign(**changed))


def test_a_model_in_format_1_is_exported_without_its_stray_words(released):
    assert files_with(b"refunded", Path("model"))
    assert main(["export", "best", "--out", "again"]) == 0
    assert files_with(b"refunded", Path("again")) == []

"""A results folder and an exported model in format 1 predict as they did when they were made."""

import json
import shutil
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lockstep.app.cli.main import main
from lockstep.results.storage.commands import commands_with_outcomes
from lockstep.results.summary.ranking import rank_jobs

pytestmark = [
    pytest.mark.usefixtures("released", "no_drawing"),
    pytest.mark.filterwarnings("ignore:In shop, a category"),
    pytest.mark.filterwarnings("ignore:In amount, 1 cell is no number"),
]


def lockstep(line):
    return main(line.split())


def assert_as_recorded(found, name):
    expected = pd.read_csv(f"expected/{name}.csv")
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=0, atol=1e-12)


def assert_the_model_predicts_as_recorded(folder):
    import mlflow

    # Each model has its own copy of this module, and Python would keep the first that it met.
    sys.modules.pop("lockstep_pyfunc", None)
    model = mlflow.pyfunc.load_model(folder)
    sys.modules.pop("lockstep_pyfunc", None)
    for name in ("new", "word"):
        table = pd.read_csv(f"{name}.csv", dtype=str, keep_default_na=False)
        assert_as_recorded(model.predict(table), f"pyfunc_{name}")


@pytest.mark.parametrize(
    ("words", "name"),
    [("latest new.csv", "latest"), ("best new.csv", "best"), ("best word.csv", "word")],
)
def test_predict(words, name):
    assert lockstep(f"predict {words} --out out.csv") == 0
    assert_as_recorded(pd.read_csv("out.csv"), name)


def test_the_model_that_was_exported_then():
    assert_the_model_predicts_as_recorded("model")


def test_a_model_that_is_exported_now():
    assert lockstep("export best --out again") == 0
    assert_the_model_predicts_as_recorded("again")


def test_a_network_that_is_exported_now(workers, monkeypatch):
    import torch

    monkeypatch.setattr("lockstep.app.pipeline.exporting.WorkerPool", lambda logs: workers)
    monkeypatch.setattr("lockstep.app.pipeline.exporting.closing", nullcontext)
    assert lockstep("export best --out net.pt --inputs new.csv") == 0
    assert_allclose(np.load("net.pt.npy"), np.load("expected/net.pt.npy"), rtol=0, atol=1e-12)
    torch.testing.assert_close(torch.load("net.pt"), torch.load("expected/net.pt"), rtol=0, atol=0)
    found, expected = (json.loads(Path(f, "net.pt.json").read_text()) for f in (".", "expected"))
    for key in ("layers", "inputs", "classes"):
        assert found[key] == expected[key]


def test_report():
    assert lockstep("report --out page.html --csv") == 0
    assert "A sweep of 2 jobs" in Path("page.html").read_text(encoding="utf-8")
    recorded = pd.read_csv("expected/report.csv", nrows=0).columns
    assert_as_recorded(pd.read_csv("page.csv")[recorded], "report")


def test_training_raises_the_mark_and_keeps_the_older_runs(command, results, empty_store):
    def mark():
        return json.loads((results / "lockstep.json").read_text())["format"]

    [sweep] = commands_with_outcomes(results)
    assert lockstep("train.epoch=1") == 2
    assert mark() == 1
    shutil.copy(empty_store, results)
    command("impl=scratch train.epochs=1")
    assert mark() == 2
    assert lockstep(f"predict {sweep.name} new.csv --out out.csv") == 0
    assert_as_recorded(pd.read_csv("out.csv"), "latest")


def test_two_versions_of_a_file_are_never_ranked_together(results, capsys):
    first, second = commands_with_outcomes(results)[0].outcomes()
    [together] = rank_jobs([first, second])
    assert len(together.rows) == 2
    file = second.runs[0].folder / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"data_sha256": "f" * 64}))

    assert lockstep("report --csv table.csv") == 0
    table = pd.read_csv("table.csv")
    assert table["rank"].tolist() == [1, 1]
    assert table.dataset[1] == "train, version ffffffff of the file"
    assert lockstep("predict best new.csv --out out.csv") == 2
    assert "several versions of a file" in capsys.readouterr().err

    failed = replace(
        first, overrides=[*first.overrides, "optimizer.lr=9"], runs=[], comparison=None
    )
    tables = rank_jobs([failed, *commands_with_outcomes(results)[0].outcomes()])
    assert [len(table.rows) for table in tables] == [2, 1]

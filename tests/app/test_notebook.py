"""`lockstep.run`."""

from contextlib import nullcontext

import pandas as pd
import pytest
from sample_tables import customers, saved, words_for
from support import assert_predicts, scores_by_hand

import lockstep
from lockstep.errors import BadInput
from lockstep.results.storage.records import write_format

pytestmark = pytest.mark.usefixtures("no_drawing")

TABLE = customers()


@pytest.fixture
def run(workers, results, empty_store, monkeypatch):
    monkeypatch.setattr("lockstep.app.api.WorkerPool", lambda logs: workers)
    monkeypatch.setattr("lockstep.app.api.closing", nullcontext)
    write_format(results)
    (results / "mlflow.db").write_bytes(empty_store.read_bytes())
    return lambda *words, **keys: lockstep.run(*words, results=results, figures=False, **keys)


def test_a_dataframe_gives_what_its_file_does(run, tmp_path, capsys):
    frame = TABLE.astype({"Plan": "category", "Joined": "datetime64[s]"}).set_axis(
        range(120, 0, -1)
    )
    frame["Age"] = frame.Age.astype(object).fillna("?")
    before = frame.copy()
    found = run("train.epochs=4", {"dataset.drop": ["customer id"]}, data=frame, target="Churn")
    assert frame.equals(before)
    assert (found.verdict, list(found.scores.index)) == ("agree", ["scratch", "keras", "torch"])
    expected = scores_by_hand(words_for(saved(tmp_path, TABLE), "train.epochs=4"))
    assert found.scores.test_loss.tolist() == pytest.approx([expected["test_loss"]] * 3)
    assert found.curves.loc["torch"].train_loss.index.tolist() == [1, 2, 3, 4]
    assert "The target Churn has 2 classes" in capsys.readouterr().out
    predictions = found.predict(frame)
    assert predictions.index.equals(frame.index)
    assert_predicts(predictions, found.jobs[0].runs[0].folder / "seed0")


def test_a_sweep_on_columns_without_names(run, capsys):
    frame = pd.DataFrame({0: TABLE.Churn == "Yes", 1: TABLE["Balance (€)"]})
    words = ["-m", "optimizer.lr=0.1,1e-06", "train.epochs=2"]
    found = run(frame, words, target=0, impl="scratch", quiet=True)
    assert not capsys.readouterr().out
    assert found.scores.index.names == ["job", "impl"]
    assert found.predict(frame).prediction.dtype == bool
    assert_predicts(found.predict(frame), found.jobs[0].runs[0].folder / "seed0")


def test_any_dtype_is_taken_and_a_categorical_stays_one(run):
    frame = pd.DataFrame(
        {
            "band": pd.cut(TABLE.Age, 3),
            "zip": pd.Categorical([10115, 20095, 80331] * 40),
            "sparse": pd.arrays.SparseArray([0, 0, 1.5] * 40),
            "lists": [[1], [2, 3]] * 60,
            "Churn": TABLE.Churn,
        }
    ).set_axis(pd.Index(TABLE["Balance (€)"]))
    found = run(frame, "train.epochs=1", target="Churn", impl="scratch")
    kinds = {column.name: column.kind for column in found.model.layout.columns}
    numbers = dict.fromkeys(["Balance (€)", "sparse"], "number")
    assert kinds == numbers | dict.fromkeys(["band", "zip", "lists"], "category")
    assert_predicts(found.predict(frame), found.jobs[0].runs[0].folder / "seed0")


def test_bad_input_is_raised_and_a_divergence_is_returned(run):
    with pytest.raises(BadInput, match="Did you mean Churn"):
        run(TABLE, target="Chrun")
    with pytest.raises(BadInput, match="duplicate headers"):
        run(TABLE[["Age", "Age", "Churn"]], target="Churn")
    found = run("optimizer.lr=1e9", dataset="diabetes", optimizer="sgd", impl="scratch")
    assert repr(found).splitlines()[-1].startswith("diverged: ")

"""`lockstep.run`."""

from contextlib import nullcontext
from unittest.mock import Mock

import pandas as pd
import pytest
from sample_tables import customers, saved, words_for
from support import assert_predicts, scores_by_hand

import lockstep
from lockstep.config import launch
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
    result = run("train.epochs=4", {"dataset.drop": ["customer id"]}, data=frame, target="Churn")
    assert frame.equals(before)
    assert (result.verdict, list(result.scores.index)) == ("agree", ["scratch", "keras", "torch"])
    expected = scores_by_hand(words_for(saved(tmp_path, TABLE), "train.epochs=4"))
    assert result.scores.test_loss.tolist() == pytest.approx([expected["test_loss"]] * 3)
    assert result.curves.loc["torch"].train_loss.index.tolist() == [1, 2, 3, 4]
    assert "The target Churn has 2 classes" in capsys.readouterr().out
    predictions = result.predict(frame)
    assert predictions.index.equals(frame.index)
    assert_predicts(predictions, result.jobs[0].runs[0].folder / "seed0")


def test_a_sweep_on_columns_without_names(run, capsys):
    frame = pd.DataFrame({0: TABLE.Churn == "Yes", 1: TABLE["Balance (€)"]})
    words = ["-m", "optimizer.lr=0.1,1e-06", "train.epochs=2"]
    result = run(frame, words, target=0, impl="scratch", quiet=True)
    assert not capsys.readouterr().out
    assert result.scores.index.names == ["job", "impl"]
    assert result.predict(frame).prediction.dtype == bool
    assert_predicts(result.predict(frame), result.jobs[0].runs[0].folder / "seed0")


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
    result = run(frame, "train.epochs=1", target="Churn", impl="scratch")
    kinds = {column.name: column.kind for column in result.model.layout.columns}
    numbers = dict.fromkeys(["Balance (€)", "sparse"], "number")
    assert kinds == numbers | dict.fromkeys(["band", "zip", "lists"], "category")
    assert_predicts(result.predict(frame), result.jobs[0].runs[0].folder / "seed0")


def test_bad_input_is_raised_and_a_divergence_is_returned(run):
    with pytest.raises(BadInput, match="Did you mean Churn"):
        run(TABLE, target="Chrun")
    with pytest.raises(BadInput, match="several columns named Age"):
        run(TABLE[["Age", "Age", "Churn"]], target="Churn")
    result = run("optimizer.lr=1e9", dataset="diabetes", optimizer="sgd", impl="scratch")
    assert repr(result).splitlines()[-1].startswith("diverged: ")


def test_a_dataframe_is_composed_once_and_not_saved_if_the_config_is_refused(
    run, results, monkeypatch
):
    monkeypatch.setattr(launch, "Command", composed := Mock(wraps=launch.Command))
    with pytest.raises(BadInput, match="seed=-1"):
        run(TABLE, target="Churn", seed=-1)
    assert not (results / "data").exists()
    run(TABLE, "train.epochs=1", target="Churn", impl="scratch")
    assert composed.call_count == 2

"""`lockstep.run`."""

import os
from contextlib import nullcontext
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from sample_tables import customers, saved, words_for
from sklearn.datasets import load_iris
from support import ROOT, assert_predicts, logged_runs, scores_by_hand, shell

import lockstep
from lockstep.app.inputs import to_table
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


@pytest.mark.long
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


def test_arrays_and_a_series_give_what_their_table_does(run, results):
    x, y = load_iris(return_X_y=True)
    frame = pd.DataFrame(x).assign(target=y)
    options = {"impl": "scratch", "train": {"epochs": 2}}
    expected = run(frame, target="target", **options).scores.test_loss
    for data, target in ((x, y), (x, list(y)), (frame, frame.target), (x, frame[["target"]])):
        result = run(data, target=target, **options)
        assert result.scores.test_loss.equals(expected)
    assert_predicts(result.predict(x), result.jobs[0].runs[0].folder / "seed0")
    assert result.run_ids.to_dict() == {"scratch": logged_runs(results)[1][-1].info.run_id}


def test_a_target_keeps_its_rows_and_is_never_an_input():
    data = pd.DataFrame({"price": [1, 2, 3]}, index=[7, 5, 6])
    table, name = to_table(data, pd.Series([4, 5, 6], [7, 5, 6], name="sold"))
    assert (table.to_dict("list"), name) == ({"price": [1, 2, 3], "sold": [4, 5, 6]}, "sold")
    assert to_table(-data.to_numpy(), data.price)[0].price.tolist() == [1, 2, 3]
    table, name = to_table(data, data.price.to_numpy())
    assert (list(table), name) == (["price"], "price")
    with pytest.raises(BadInput, match="has a column price, like the target"):
        to_table(data, np.log(data.price))


@pytest.mark.parametrize(
    ("data", "target", "message"),
    [
        (TABLE, TABLE.Churn[::-1], "index differs"),
        (TABLE[1:], TABLE.Churn[:-1].set_axis(range(2, 121)), "index differs"),
        (TABLE, [0, 1], "one value for each of the 120 rows"),
        (TABLE, np.eye(120), "not one-hot rows"),
        (np.ones(120), TABLE.Churn, r"the shape \(rows, columns\)"),
        ("a.csv", TABLE.Churn, "should be a column's name"),
        ({"a": [1]}, "a", "not a dict"),
    ],
)
def test_data_and_a_target_that_do_not_fit_are_refused(data, target, message):
    with pytest.raises(BadInput, match=message):
        lockstep.run(data=data, target=target)


CALLER = """
import os, mlflow, lockstep
mlflow.set_tracking_uri("sqlite:///mine.db")
mlflow.set_experiment("mine")
def settings():
    return dict(os.environ), mlflow.get_tracking_uri(), mlflow.active_run().info.run_id
with mlflow.start_run():
    before = settings()
    for seed in (0, 1):
        result = lockstep.run("train.epochs=1", impl="scratch", figures=False, seed=seed)
    after = settings()
    changed = [key for key in after[0] if after[0][key] != before[0].get(key)]
    assert ([key for key in changed if "MLFLOW" in key], after[1:]) == ([], before[1:]), changed
assert mlflow.get_run(result.run_ids["scratch"]).data.params["seed"] == "1"
with mlflow.start_run() as later:
    assert mlflow.get_experiment(later.info.experiment_id).name == "mine"
"""


@pytest.mark.long
def test_the_callers_mlflow_settings_stay_as_they_were(tmp_path, empty_store):
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "mine.db").write_bytes(empty_store.read_bytes())
    environment = {key: value for key, value in os.environ.items() if "MLFLOW" not in key}
    environment |= {"MLFLOW_DISABLE_TELEMETRY": "true", "PYTHONPATH": str(ROOT)}
    done = shell(script=tmp_path / "caller.py", cwd=tmp_path, env=environment)
    assert done.returncode == 0, done.stderr


def test_images_with_their_channels_first_are_refused():
    with pytest.raises(BadInput, match=r"channels first. Pass data.transpose\(0, 2, 3, 1\)"):
        lockstep.run(data=np.zeros((10, 3, 8, 8)), target=np.arange(10) % 2, model="cnn")

"""`predict`: the run's own predictions, for any file with its columns."""

import csv
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sample_tables import customers, line_for, saved
from support import ROOT, assert_predicts, logged_runs

from lockstep.app.cli.main import main
from lockstep.errors import BadInput
from lockstep.results.storage.models import load_model

pytestmark = pytest.mark.usefixtures("no_drawing")

TABLE = customers()
QUICK = ("impl=scratch", "train.epochs=3")


@pytest.fixture
def predict(results, tmp_path, capsys):
    def run(content, *more, what="latest", name="new.csv", out="out.csv", status=0):
        file = saved(tmp_path, content, name)
        words = [what, file, "--out", tmp_path / out, "--results", results, *more]
        found = main(["predict", *map(str, words)])
        run.printed = "".join(capsys.readouterr())
        assert found == status, run.printed
        return None if status else pd.read_csv(tmp_path / out)

    return run


@pytest.fixture
def trained(command, tmp_path):
    return command(line_for(saved(tmp_path, TABLE), *QUICK)).runs[0]


@pytest.mark.parametrize("target", ["Churn", "Plan", "Age"])
def test_it_reproduces_each_implementations_test_predictions(
    target, command, predict, results, tmp_path
):
    more = ("train.epochs=3", "model.norm=batch", "model.dropout=0.1", "preprocess.pieces=4")
    outcome = command(line_for(saved(tmp_path, TABLE, "größe (1).csv"), *more, target=target))
    assert outcome.verdict.kind == "agree"
    for run, logged in zip(outcome.runs, logged_runs(results)[1], strict=True):
        assert_predicts(predict(TABLE, what=logged.info.run_id), run.folder / "seed0")
        assert run.name in predict.printed
    predict(TABLE)
    first_line = "Using the latest run (scratch, größe_1). It agrees with keras and torch.\n"
    assert predict.printed.startswith(first_line)


def test_a_built_in_data_set_and_keras_own_layers(command, predict):
    layers = "model.norm=batch model.activation=leaky_relu"
    [run] = command(f"impl=keras mode=native {layers} train.epochs=1").runs
    found = predict((ROOT / "lockstep/data/titanic/train.csv").read_bytes())
    assert_predicts(found, run.folder / "seed0", tolerance=1e-6)  # Keras' slope is a float32
    assert len(predict((ROOT / "lockstep/data/titanic/test.csv").read_bytes())) == 418


def test_seeds_and_folds_are_averaged(command, predict, results, tmp_path):
    path = saved(tmp_path, TABLE)
    [run] = command(line_for(path, *QUICK, "seeds=2")).runs
    assert_predicts(predict(TABLE), run.folder / "average")

    more = ("split.kind=cv", "split.folds=3")
    [run] = command(line_for(path, *QUICK, *more, target="Balance (€)")).runs
    each = []
    for logged in logged_runs(results)[1]:
        if (name := logged.data.tags["folder"]).startswith(f"{run.name}/"):
            each.append(predict(TABLE, what=logged.info.run_id))
            assert_predicts(each[-1], results / "runs" / name)
    assert_allclose(predict(TABLE).prediction, sum(one.prediction for one in each) / 3)
    assert "the average of 3 networks" in predict.printed


def test_best_has_the_best_validation_score_of_the_latest_sweep(command, predict, tmp_path):
    line = line_for(saved(tmp_path, TABLE), *QUICK, target="Balance (€)")
    command(f"-m {line} optimizer.lr=1e-5,0.02,1e-4,1e9", status=1)
    finished = [outcome.runs[0] for outcome in command.ending.outcomes[:3]]
    best = min(finished, key=lambda run: run.results[0].scores["validation_rmse"])
    assert best is not finished[0]
    predict(TABLE, status=2)
    assert "its training diverged" in predict.printed
    latest = command(f"{line} seed=1").runs[0]
    assert_predicts(predict(TABLE, what="best"), best.folder / "seed0")
    assert "Its validation RMSE is" in predict.printed
    assert_predicts(predict(TABLE), latest.folder / "seed1")


def test_any_file_with_the_columns_gets_the_same_predictions(trained, predict):
    expected = predict(TABLE).probability_Yes
    dates = pd.to_datetime(TABLE.Joined)
    other = TABLE.assign(note="x", prediction=0, Joined=dates.dt.strftime("%m/%d/%Y"))
    other = other.drop(columns=["Churn", "customer id"]).rename(columns=str.upper).iloc[::-1, ::-1]
    found = predict(other.rename(columns={"PREDICTION": "prediction"}).to_csv(sep=";", decimal=","))
    assert_allclose(found.probability_Yes, expected[::-1], atol=1e-12)
    assert (found.prediction_input == 0).all()
    for name in ("new.xlsx", "new.parquet"):
        found = predict(TABLE.assign(Joined=dates)[7:8], name=name)
        assert_allclose(found.probability_Yes, expected[7], atol=1e-12)


def test_every_row_is_kept_whatever_it_holds(trained, predict):
    odd = TABLE[:6].astype(object)
    odd.loc[1, "Plan"], odd.loc[2], odd.loc[3, "Age"] = "Gold", None, "old"
    found = predict(odd)
    assert found["customer id"].fillna("").tolist() == odd["customer id"].fillna("").tolist()
    assert np.isfinite(found.probability_Yes).all()
    assert (
        '1 row with a category that was rare or absent in training, such as "Gold"'
        in predict.printed
    )
    assert 'In Age, 1 cell is not a number: "old" in line 5' in predict.printed


def test_an_ambiguous_number_is_pointed_out(trained, predict):
    predict(TABLE[:2].assign(Age=["1,234", "2,5"]))
    assert 'In Age, "1,234" in line 2 was read as "1.234".' in predict.printed
    assert "To set the decimal mark, use --decimal point or" in predict.printed


def test_a_file_that_doesnt_fit_is_refused(trained, predict, tmp_path):
    for table, cause in [
        (TABLE.rename(columns={"Plan": "Plans"}), "lacks: Plan. Did you mean Plans?"),
        (TABLE.assign(Age=TABLE.Plan), "In training it held plain numbers"),
        (TABLE.assign(Age="10k"), "In training it held plain numbers"),
        (TABLE.assign(Joined=12), "In training it held dates"),
        (TABLE.assign(Age="12%"), "In training it held plain numbers"),
        (TABLE.assign(Joined="01/02/2022"), "use --dates day_first|month_first"),
        (TABLE.assign(Age=np.inf), "infinite"),
    ]:
        predict(table, status=2)
        assert cause in predict.printed
    assert not (tmp_path / "out.csv").exists()
    given = predict(TABLE.assign(Joined="01/02/2022"), "--dates", "day_first")
    assert given.probability_Yes.equals(predict(TABLE.assign(Joined="2022-02-01")).probability_Yes)


def test_without_a_header_the_target_may_still_be_missing(command, predict, tmp_path):
    table = TABLE[["Churn", "Age", "Balance (€)", "Plan"]]
    bare = table.to_csv(header=False, index=False)
    [run] = command(line_for(saved(tmp_path, bare), *QUICK, target="0")).runs
    for text in (bare, table.iloc[:, 1:].to_csv(header=False, index=False)):
        assert_predicts(predict(text), run.folder / "seed0")
    gap = predict("Yes,,5.5,Plus\n").probability_Yes[0]
    assert gap == pytest.approx(predict(",5.5,Plus\n1,2,Basic\n").probability_Yes[0], abs=1e-12)
    predict("30,5.5,Plus,\n", status=2)
    predict(table.iloc[:, 2:].to_csv(header=False, index=False), status=2)


def test_text_stays_text(command, predict, tmp_path):
    table = TABLE.replace({"Yes": "=1+1", "No": "@é"}).assign(**{"+note": "-2+3", "zip": "00501"})
    [run] = command(line_for(saved(tmp_path, table), *QUICK)).runs
    predict(table)
    for file in (run.folder / "seed0/predictions.csv", tmp_path / "out.csv"):
        assert file.read_bytes().startswith("\ufeff".encode())
        rows = list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))
        assert {row["prediction"] for row in rows} <= {"'=1+1", "'@é"}
    assert {(row["'+note"], row["zip"]) for row in rows} == {("'-2+3", "00501")}
    assert [float(row["Balance (€)"]) for row in rows] == TABLE["Balance (€)"].tolist()


def test_columns_gives_a_submission(trained, predict):
    expected = predict(TABLE).prediction.tolist()
    found = predict(TABLE.drop(columns="Churn"), "--columns", "customer id")
    assert found.to_dict("list") == {"customer id": list(TABLE["customer id"]), "Churn": expected}
    found = predict(TABLE, "--columns", "customer id", "--probability")
    assert found.Churn.tolist() == predict(TABLE).probability_Yes.tolist()
    table = TABLE.assign(**{"a,b": 1})
    found = predict(table, "--columns", "plan,Age", "a,b", "--columns", "Churn", "Age")
    assert list(found) == ["Plan", "Age", "a,b", "Churn_input", "Churn"]
    predict(TABLE, "--columns", "customer ids", status=2)
    assert "new.csv has no such column. Did you mean customer id?" in predict.printed


def test_it_never_overwrites_its_input_or_the_training_file(trained, predict, tmp_path):
    (tmp_path / "link.csv").symlink_to(tmp_path / "new.csv")
    for out in ("new.csv", "link.csv", "table.csv"):
        predict(TABLE, "--force", out=out, status=2)
        assert "never overwritten" in predict.printed
        assert (tmp_path / out).read_text("utf-8") == TABLE.to_csv(index=False)


def test_it_needs_no_framework_and_not_the_training_file(trained, results, tmp_path):
    (tmp_path / "table.csv").rename(tmp_path / "new.csv")
    results.rename(tmp_path / "moved")
    script = (
        "import sys; from lockstep.app.cli.main import main\n"
        "assert not main('predict latest new.csv --out out.parquet --results moved'.split())\n"
        "assert not {'keras', 'tensorflow', 'torch', 'mlflow'} & sys.modules.keys()\n"
        "assert not {'sklearn', 'scipy', 'matplotlib'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    trial = tmp_path / "moved/runs" / trained.name / "seed0"
    assert_predicts(pd.read_parquet(tmp_path / "out.parquet"), trial)


def test_an_implementation_with_its_own_forward_pass_has_no_model(command):
    line = "impl=scratch train.epochs=1 +impl.mine._target_="
    _, faulty = command(f"{line}faults.in_scratch.SummedBias", status=1).runs
    assert load_model(faulty).members
    _, other = command(f"{line}faults.in_scratch.PredictsProbabilities", status=1).runs
    with pytest.raises(BadInput, match="has a forward pass of its own"):
        load_model(other)

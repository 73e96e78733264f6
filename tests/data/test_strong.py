"""`experiment=strong` and its parts, and the default network on public tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sample_tables import customers, line_for, saved
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression
from support import assert_predicts, job_for, logged_runs, train_by_hand, trial_for, verdict_of

from lockstep.app.cli.main import main
from lockstep.models.encoding import encode_blocks
from lockstep.results.scores import compute_scores
from lockstep.results.storage.models import load_model
from lockstep.results.storage.records import read_record
from tools.measure_tables import TABLES, table_overrides

SMALL = "experiment=strong model.hidden=[8] train.epochs=4 seeds=2 split.folds=2"
# Published 5-fold means of scikit-learn's linear models: accuracy, or R2.
LINEAR = dict(zip(TABLES, [0.535, 0.811, 0.804, 0.644, 0.889, 0.997, 0.900], strict=True))


def test_the_seeds_are_averaged_and_compared_with_the_baselines(command, results, tmp_path):
    table = customers().rename(columns={"Plan": "<b>$Plan$"})
    outcome = command(f"{line_for(saved(tmp_path, table))} {SMALL}")
    assert outcome.verdict.kind == "agree"
    assert "In test accuracy, the network " in command.printed
    run, accuracies = outcome.runs[0], []
    for fold in ("fold0", "fold1"):
        one, two, both = (
            pd.read_csv(run.folder / f"{fold}.{name}/predictions.csv")
            for name in ("seed0", "seed1", "average")
        )
        mean = (one.probability_Yes + two.probability_Yes) / 2
        assert_allclose(both.probability_Yes, mean)
        accuracies.append(np.mean((mean > 0.5) == (one.actual == "Yes")))
        trial_ids = [
            trial_id for trial_id in run.metadata.trial_ids if trial_id.name.startswith(fold)
        ]
        assert_predicts(load_model(run, trial_ids).predict(table), run.folder / f"{fold}.average")
    [parent] = [
        logged for logged in logged_runs(results)[1] if logged.data.tags["folder"] == run.name
    ]
    assert parent.data.metrics["test_accuracy"] == pytest.approx(np.mean(accuracies))
    assert f"{np.mean(accuracies):.2%}" in command.printed

    boosting = outcome.baselines[-1]
    assert [result.pairing_key for result in boosting.results] == [
        result.pairing_key for result in run.scored_results
    ]
    assert len(read_record(boosting.folder / "fold0.seed0/trial.json")["inputs"]) == 9
    assert (outcome.comparison.folder / "importance.png").exists()
    assert main(["report", "--results", str(results), "--out", str(tmp_path / "r.html")]) == 0
    assert "<td>&lt;b&gt;$Plan$</td>" in (tmp_path / "r.html").read_text("utf-8")


def test_a_run_cut_short_before_its_average_is_completed(command, no_drawing, monkeypatch):
    line = "-m impl=scratch train.epochs=1 seeds=2 ensemble=true"
    with monkeypatch.context() as patch:
        patch.setattr("lockstep.app.pipeline.fitting.save_average", lambda *_: 1 / 0)
        command(line, status=1)
    [run] = command(line).runs
    assert len(run.scored_results) == 1
    assert run.metadata.command != command.ending.record.name


def test_importance_matches_scikit_learn_for_a_linear_model(command, no_drawing, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 4)), columns=[*"abcy"])
    table["y"] += 3 * table.a + table.b
    line = line_for(saved(tmp_path, table), "impl=scratch", "model=neuron", target="y")
    outcome = command(f"{line} optimizer=sgd optimizer.lr=0.01 train.epochs=8 importance=true")
    test = table.iloc[pd.read_csv(outcome.runs[0].folder / "seed0/predictions.csv").row]
    x, linear = test[[*"abc"]], LinearRegression().fit(table[[*"abc"]], table.y)
    reference = permutation_importance(
        linear, x, test.y, scoring="neg_root_mean_squared_error", n_repeats=20, random_state=0
    )
    expected = reference.importances_mean / outcome.runs[0].results[0].scores["test_rmse"]
    assert list(outcome.comparison.importance) == ["a", "b", "c"]
    assert_allclose([*outcome.comparison.importance.values()], expected, rtol=0.1, atol=0.01)


def test_which_epoch_is_kept():
    line = "optimizer.lr=0.03 train.epochs=30 train.checkpoints=4"
    kept = {}
    for setting in ("train.keep=last", "train.monitor=loss", "train.monitor=error"):
        trial = trial_for(f"{line} {setting}")
        history = train_by_hand(trial)
        kept[setting] = compute_scores(
            trial.data, "validation", "binary_crossentropy", history.validation_outputs
        )
    losses, accuracies = history.curves["val_loss"], history.curves["val_accuracy"]
    expected = [losses[-1], losses.min(), losses[accuracies == accuracies.max()].min()]
    assert [scores["validation_loss"] for scores in kept.values()] == pytest.approx(expected)
    assert len(set(expected)) == 3
    assert [state.step for state in history.checkpoints] == [0, 200, 400, 600]


def test_clipping_leaves_the_middle_and_bounds_the_ends():
    [fare] = [e for e in trial_for("preprocess.clip=3").encoding.encoders if e.column == "Fare"]
    centre, limit = fare.clip
    fares = pd.DataFrame({"Fare": [centre + limit / 1000, 1e100, -1e100]})
    clipped = next(encode_blocks([fare], fares, slice(None)))[1][:, 0]
    assert_allclose(clipped, centre + limit * np.array([0.001, 1, -1]))


@pytest.mark.parametrize("name", TABLES)
def test_a_public_table_needs_only_its_path_and_target(name, public_tables, workers):
    words = [*table_overrides(public_tables / name)[:3], "train.epochs=1", "train.batch_size=256"]
    assert verdict_of(words, workers).kind == "agree"


@pytest.mark.parametrize(
    "name",
    [
        name
        if name.startswith(("auto", "peng", "telco"))
        else pytest.param(name, marks=pytest.mark.long)
        for name in TABLES
    ],
)
@pytest.mark.slow
def test_the_default_network_keeps_up_with_a_linear_model(name, public_tables):
    job, scores = job_for([*table_overrides(public_tables / name), "split.kind=cv"]), []
    for trial in map(job.trial, job.trial_ids):
        outputs = train_by_hand(trial).test_outputs
        trial_scores = compute_scores(trial.data, "test", trial.spec.network.loss, outputs)
        scores.append(trial_scores.get("test_accuracy", trial_scores.get("test_r2")))
    assert np.mean(scores) >= LINEAR[name] - 0.01

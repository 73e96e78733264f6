"""Seeds and cross-validation: the rows of each trial, and what its job holds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold
from support import config_for, job_for, logged_runs, train_by_hand, trial_for

from lockstep.data.sources import load_table
from lockstep.results.storage.histories import load_history
from lockstep.training.trial import TrialId
from lockstep.verdict.overall import TrialComparison, overall_verdict
from lockstep.verdict.types import Verdict


@pytest.mark.parametrize(
    ("dataset", "splitter"), [("wine", RepeatedStratifiedKFold), ("diabetes", RepeatedKFold)]
)
def test_the_folds_match_scikit_learn(dataset, splitter):
    folds = job_for(f"dataset={dataset} split.kind=cv split.repeats=2 split.seed=7").folds
    frame = load_table(config_for(f"dataset={dataset}").dataset, None).frame
    expected = splitter(n_splits=5, n_repeats=2, random_state=7).split(frame, frame.target)
    for rows, (rest, test) in zip(folds.indices, expected, strict=True):
        assert_array_equal(rows.test, test)
        assert sorted([*rows.train, *rows.validation]) == rest.tolist()
        assert len(rows.validation) == np.ceil(0.1 * len(frame))


@pytest.mark.parametrize(
    "line", ["split.kind=cv split.repeats=2", "split.kind=cv split.stratify=false", ""]
)
def test_a_group_stays_on_one_side(line):
    folds = job_for(f"split.group=Ticket {line}").folds
    tickets = folds.examples.groups.to_numpy()
    for rows in folds.indices:
        assert all(map(len, rows))
        assert sum(len(set(tickets[part])) for part in rows) == len(set(tickets))
        assert sorted(np.concatenate(rows)) == list(range(891))
    assert len({rows.sha256 for rows in folds.indices}) == len(folds.indices)


def test_grouped_folds_keep_the_shares_of_the_classes():
    folds = job_for("split.kind=cv split.group=Ticket").folds
    survived = folds.examples.actual
    assert_allclose([survived[rows.test].mean() for rows in folds.indices], 342 / 891, atol=0.01)


def test_the_group_is_not_an_input():
    assert "Fare" in trial_for().data.inputs
    assert "Fare" not in trial_for("split.group=Fare").data.inputs


def test_each_fold_learns_its_preprocessing_from_its_own_training_rows():
    folds = job_for("split.kind=cv").folds
    ages = folds.examples.features.Age
    for number, rows in enumerate(folds.indices):
        data, train_ages = folds.prepare(number, config_for())[0], ages[rows.train]
        column, filled = data.inputs.index("Age"), train_ages.fillna(train_ages.median())
        expected = (ages[rows.test].fillna(train_ages.median()) - filled.mean()) / filled.std(
            ddof=0
        )
        assert_allclose(data.test.x[:, column], expected)


def test_every_trial_draws_its_own_weights():
    job = job_for("split.kind=cv split.folds=3 seed=4 seeds=2")
    assert job.trial_ids == [(fold, seed) for fold in range(3) for seed in (4, 5)]
    states = [job.trial(trial_id).plan().initial_state() for trial_id in job.trial_ids]
    assert len({state.weights["dense0.weight"].tobytes() for state in states}) == 6


def test_a_seed_trains_the_same_among_others_as_alone(command):
    [run] = command("impl=scratch seed=3 seeds=2 train.epochs=2").runs
    assert "seeds on one split, ± its 95% confidence interval" in command.printed
    alone = train_by_hand(trial_for("seed=4 train.epochs=2"))
    np.testing.assert_equal(load_history(run.folder / "seed4").weights, alone.weights)


def test_parents_hold_the_means_of_their_children(command, results, public_data):
    line = "dataset=churn split.kind=cv split.folds=3 seeds=2 train.epochs=2 train.batch_size=512"
    assert "in all 6 trials" in command(line).verdict.sentence
    client, runs = logged_runs(results)
    parents = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    assert [run.data.params["impl"] for run in parents] == ["scratch", "keras", "torch"]
    assert {(run.info.status, run.data.tags["verdict"]) for run in runs} == {("FINISHED", "agree")}
    for parent in parents:
        run_id, means = parent.info.run_id, parent.data.metrics
        children = [run for run in runs if run.data.tags.get("mlflow.parentRunId") == run_id]
        table = pd.DataFrame([run.data.params | run.data.metrics for run in children])
        assert sorted(table.fold + table.seed) == ["00", "01", "10", "11", "20", "21"]
        for name in ("test_accuracy", "test_auc", "validation_loss", "time_train_s", "val_loss"):
            assert means[name] == pytest.approx(table[name].mean())
        assert means["max_weight_gap"] == table.max_weight_gap.max()

        by_fold = table.groupby("fold").test_accuracy.mean()
        half_width = stats.t.ppf(0.975, 2) * by_fold.std() * np.sqrt(1 / 3 + 10_000 / 17_000)
        assert means["test_accuracy_high"] - means["test_accuracy"] == pytest.approx(half_width)
        assert means["test_accuracy"] - means["test_accuracy_low"] == pytest.approx(half_width)
        assert f"{by_fold.mean():.2%} ± {half_width:.2%}" in command.printed
        files = {file.path for file in client.list_artifacts(run_id)}
        assert files == {"config.yaml", "curves.csv", "trials.csv", "fold0.seed0", "model"}


def test_one_wrong_trial_decides_the_verdict_and_leaves_no_mean(command, results):
    mine = "+impl.mine._target_=faults.in_scratch.BlowsUpWithSeed1"
    outcome = command(f"impl=scratch {mine} seeds=3 train.epochs=1", status=1)
    assert outcome.verdict.kind == "disagree"
    assert outcome.verdict.sentence.startswith("in 1 of 3 trials, first at seed 1: ")
    runs = {run.info.run_name: run for run in logged_runs(results)[1]}
    verdicts = [runs[f"mine seed {seed}"].data.tags["verdict"] for seed in range(3)]
    assert verdicts == ["agree", "disagree", "agree"]
    parent = runs[f"mine {mine} seeds=3 train.epochs=1"]
    assert (parent.info.status, "test_accuracy" in parent.data.metrics) == ("FAILED", False)


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [("agree drift", "drift"), ("drift diverged", "diverged"), ("diverged disagree", "disagree")],
)
def test_a_job_gets_the_worst_verdict_of_its_trials(kinds, expected):
    trials = [
        TrialComparison(TrialId(None, seed), Verdict(kind, "so."), {}, 0, {}, 1)
        for seed, kind in enumerate(kinds.split())
    ]
    assert overall_verdict(["a", "b"], trials).kind == expected

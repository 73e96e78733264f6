"""The ranked table of a sweep, and the baselines."""

import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from support import logged_runs, trial_for

from lockstep.reporting.ranking_text import headline, ranking_table
from lockstep.results.outcome import merge_outcomes
from lockstep.results.scores import compute_scores
from lockstep.results.summary.ranking import rank_jobs
from lockstep.training import baselines
from lockstep.training.stopwatch import Stopwatch

pytestmark = pytest.mark.usefixtures("no_drawing")


def rankings(command):
    return rank_jobs(merge_outcomes(command.ending.outcomes))


def column(ranking, heading):
    cells = ranking_table(ranking)
    return [row[cells.headings.index(heading)] for row in cells.rows]


def test_a_gap_within_five_points_on_churn_is_found(command, public_data):
    command("-m impl=scratch dataset=churn model=neuron,mlp split.kind=cv train.epochs=15")
    [ranking] = rankings(command)
    assert (column(ranking, "model"), ranking.keys) == (["mlp", "neuron"], ["model"])
    assert column(ranking, "answer") == ["", "#1 is better"]
    assert headline(ranking) == (
        "model=mlp has the best validation accuracy.\nIn test accuracy, it beats model=neuron."
    )
    assert -0.05 <= ranking.rows[1].difference.mean < 0  # no larger a gap is needed
    assert re.search(r"-\d\.\d\d% ± \d\.\d\d% +#1 is better", command.printed)
    assert "hold for it alone" not in command.printed


def test_ranks_follow_the_validation_scores_whatever_the_test_scores_are(command):
    command("-m impl=scratch dataset=diabetes optimizer.lr=0.00001,0.01,0.001 train.epochs=2")
    assert (
        "optimizer.lr=0.01 has the best validation RMSE.\n"
        "One split is too little to tell it from optimizer.lr=0.001 and optimizer.lr=1e-05."
    ) in command.printed
    assert "add split.kind=cv" in command.printed
    jobs = command.ending.outcomes
    for job in jobs:
        scores = job.runs[0].results[0].scores
        scores["test_rmse"] = 1000 - scores["validation_rmse"]
    [ranking] = rank_jobs(jobs)
    assert column(ranking, "optimizer.lr") == ["0.01", "0.001", "1e-05"]
    assert ranking.rows[0].test.mean > ranking.rows[-1].test.mean
    assert ranking.margin == pytest.approx(0.01 * ranking.rows[0].test.mean)

    for job in jobs:
        del job.runs[0].results[0].scores["validation_rmse"]
    [ranking] = rank_jobs(jobs)
    assert column(ranking, "optimizer.lr") == ["1e-05", "0.01", "0.001"]
    assert "not ranked" in ranking.title


def test_a_sweep_over_seeds_compares_the_means(command):
    command("-m impl=scratch,torch seed=0,1 optimizer.lr=0.000001,0.01 train.epochs=1")
    jobs, means = rankings(command)
    assert (jobs.keys, len(jobs.rows), jobs.reference) == (["seed", "optimizer.lr"], 4, None)
    assert column(means, "optimizer.lr") == ["0.01", "1e-06"]
    assert (column(means, "trials"), column(means, "impl")) == (["2"] * 2, ["scratch, torch"] * 2)
    assert means.rows[0].test.mean == pytest.approx(np.mean([r.test.mean for r in jobs.rows[:2]]))
    assert "the answers hold for it alone" in command.printed
    assert "Verdicts: 4 agree." in command.printed
    # With another launcher, the outcome that saw both runs need not be the later job's.
    assert [job.kind for job in merge_outcomes(command.ending.outcomes[::-1])] == ["agree"] * 4


def test_a_failed_job_neither_stops_nor_hides_the_others(command):
    faulty = "impl=scratch impl.scratch._target_=faults.in_scratch.RaisesAtARateOf1"
    line = f"-m {faulty} dataset=diabetes optimizer=sgd optimizer.lr=1,1000,0.01 train.epochs=1"
    command(line, status=1)
    [ranking] = rankings(command)
    assert column(ranking, "verdict") == ["not compared", "failed", "diverged"]
    assert re.search(r"the cat sat on the keyboard\n.*\nIn .*optimizer.lr=1 ", command.printed)
    assert command(line, status=1).skipped
    assert [job.trained for job in command.ending.outcomes] == [["scratch"], [], []]


def test_a_seed_that_failed_leaves_no_mean(command):
    command("-m impl=scratch train.epochs=1 seed=0,1 optimizer=sgd,adam")
    failed, *others = command.ending.outcomes
    _, means = rank_jobs([replace(failed, runs=[], comparison=None), *others])
    assert (column(means, "optimizer"), means.rows[1].test) == (["adam", "sgd"], None)
    assert column(means, "verdict") == ["not compared", "failed"]


def test_a_sweep_over_splits_draws_weights_for_each(command):
    command("-m impl=scratch train.epochs=1 split.seed=0,1")
    seeds = {outcome.runs[0].results[0].pairing_key[1] for outcome in command.ending.outcomes}
    assert len(seeds) == 2
    assert "from the same weights" not in command.printed
    assert command.printed.count("ranked on different validation rows") == 1


def test_folds_that_come_up_twice_all_count(command):
    folds = "split.kind=cv split.group=Pclass split.folds=3 split.repeats=2 split.validation=0"
    [run] = command(f"impl=scratch train.epochs=1 {folds}").runs
    assert len({result.split_sha256 for result in run.results}) == 3
    [row] = rankings(command)[0].rows
    assert row.test.mean == pytest.approx(np.mean([r.scores["test_accuracy"] for r in run.results]))
    assert row.test.n == 3


def test_a_bug_in_the_harness_fails_only_its_own_job(command, monkeypatch):
    monkeypatch.setattr(
        "lockstep.app.pipeline.job.job_notes", lambda job, runs: [str(1 / job.config.seed)]
    )
    assert command("-m impl=scratch seed=0,1 train.epochs=1", status=1).status == 0
    assert "error: ZeroDivisionError" in command.printed
    assert "Traceback" in (command.ending.record.folder / "errors.log").read_text()


def test_baselines_train_once_for_a_sweep_on_its_splits(command, results):
    line = "-m impl=scratch dataset=wine split.kind=cv split.folds=2 train.epochs=1 baselines=true"
    command(f"{line} optimizer=sgd,adam rerun=true")
    parents = [run for run in logged_runs(results)[1] if "mlflow.parentRunId" not in run.data.tags]
    assert [run.data.params["impl"] for run in parents] == [
        "scratch",
        *baselines.BASELINE_MODELS,
        "scratch",
    ]
    assert len({run.data.tags["split_sha256"] for run in parents}) == 1
    [ranking] = rankings(command)
    assert (len(ranking.rows), ranking.n_tests) == (5, 1 + 2 * 3)
    assert ranking.rows[0].entry.is_baseline
    assert ranking.reference.entry.impl == "scratch"
    assert "has the best validation accuracy among the networks." in headline(ranking)
    assert [row.test.mean > 0.9 for row in ranking.rows if row.entry.is_baseline] == [True] * 3


@pytest.mark.parametrize("dataset", ["titanic", "wine", "diabetes"])
def test_a_baseline_gets_the_score_that_scikit_learn_gives_it(dataset):
    trial = trial_for(f"dataset={dataset}")
    data, regression = trial.data, dataset == "diabetes"
    model = (Ridge() if regression else LogisticRegression()).fit(data.train.x, data.train.actual)
    outputs = baselines.fit("sklearn_linear", data, 0, Stopwatch()).test_outputs
    found = compute_scores(data, "test", trial.spec.network.loss, outputs)
    expected = model.score(data.test.x, data.test.actual)
    assert found["test_r2" if regression else "test_accuracy"] == pytest.approx(expected)


@pytest.mark.parametrize("name", baselines.BASELINE_MODELS)
@pytest.mark.slow
def test_a_baseline_never_predicts_a_class_that_it_has_not_seen(name):
    data = trial_for("dataset=wine").data
    kept = data.train.actual != 1
    train = replace(data.train, **{key: rows[kept] for key, rows in vars(data.train).items()})
    outputs = baselines.fit(name, replace(data, train=train), 0, Stopwatch()).test_outputs
    seen = data.test.actual != 1
    assert set(outputs.argmax(axis=1)) == {0, 2}
    assert np.mean(outputs.argmax(axis=1)[seen] == data.test.actual[seen]) > 0.9


def test_a_tie_is_not_called_a_win(command):
    command("-m impl=scratch train.epochs=1 optimizer.eps=1e-8,1.01e-8")
    assert "ties for the best validation accuracy" in command.printed


def test_a_sweep_of_two_tasks_has_no_undefined_metric(command):
    command("-m impl=scratch train.epochs=1 dataset=diabetes,titanic")
    assert "ranked by validation RMSE" in command.printed
    assert "undefined" not in command.printed

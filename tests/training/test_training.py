"""The loop, its scores, and how well the defaults learn."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import metrics
from support import (
    CHAOTIC,
    config_for,
    job_for,
    scores_by_hand,
    train_by_hand,
    trial_for,
    verdict_of,
)

from lockstep.core.evaluation import mean_loss
from lockstep.data.sources import load_table
from lockstep.results.notes import job_notes
from lockstep.results.scores import compute_scores, naive_scores, predictions_table
from lockstep_spec import State
from scratch_impl.trainer import ScratchTrainer

STOPS_EARLY = "train.patience=4 train.epochs=500 optimizer.lr=0.003"


def mean_accuracy(line, key):
    return np.mean([scores_by_hand(f"{line} {key}={seed}")["test_accuracy"] for seed in range(5)])


def test_titanic_is_learnt():
    assert mean_accuracy("dataset=titanic", "split.seed") >= 0.79


@pytest.mark.slow
def test_churn_is_learnt(public_data):
    assert mean_accuracy("dataset=churn model=churn train.epochs=50", "seed") >= 0.845


def test_train_loss_weighs_each_step_by_its_rows():
    history = train_by_hand(trial_for("train.epochs=2"))
    second = history.losses[20:]
    expected = (32 * second[:19].sum() + 14 * second[19]) / 622
    assert history.curves["train_loss"][1] == pytest.approx(expected, rel=1e-14)


def test_early_stopping_restores_the_best_weights():
    trial = trial_for(STOPS_EARLY)
    history = train_by_hand(trial)
    val_loss = history.curves["val_loss"]
    assert history.best == {"best_epoch": val_loss.argmin() + 1, "best_val_loss": val_loss.min()}
    assert len(val_loss) == history.best["best_epoch"] + 4 < 500

    trainer = ScratchTrainer(trial.spec)
    trainer.load(State(0, history.weights, history.checkpoints[0].moments))
    validation = trial.data.validation
    assert mean_loss(trial.spec.network.loss, trainer.outputs(validation.x), validation.y) == min(
        val_loss
    )
    assert_array_equal(history.test_outputs, trainer.outputs(trial.data.test.x))


def test_the_last_weights_can_be_kept():
    history = train_by_hand(trial_for("optimizer.lr=0.01 train.keep=last"))
    assert history.best["best_epoch"] < 50
    assert history.checkpoints[-1].step == 1000
    assert_array_equal(
        history.weights["dense0.bias"], history.checkpoints[-1].weights["dense0.bias"]
    )


@pytest.mark.parametrize(
    "line",
    [
        "train.epochs=1",
        "train.epochs=31",
        "train.epochs=32 train.batch_size=null",
        "train.epochs=2500 train.batch_size=null model=neuron",
        "train.epochs=333 train.batch_size=null model=neuron train.patience=1",
        STOPS_EARLY,
    ],
)
def test_checkpoints_and_curves_are_bounded_and_cover_the_run(line):
    history = train_by_hand(trial_for(line))
    steps = [state.step for state in history.checkpoints]
    assert 16 <= len(steps) <= 32
    assert (steps[0], steps[-1]) == (0, len(history.losses))
    assert len(set(np.diff(steps[:-1]))) == 1
    assert len(history.curves["epoch"]) <= 1000


def test_a_last_step_that_blows_up_has_diverged():
    line = "dataset=diabetes optimizer=sgd optimizer.lr=1e9 train.epochs=1 train.batch_size=null"
    assert train_by_hand(trial_for(line)).diverged_at == 1


@pytest.mark.parametrize("dataset", ["titanic", "diabetes"])
def test_changing_the_test_rows_changes_no_weight(dataset):
    # Unstratified, since a stratified split must read every label to choose the test rows.
    line = f"dataset={dataset} split.stratify=false {STOPS_EARLY}"
    config, trial = config_for(line), trial_for(line)
    table = load_table(config.dataset, None)
    frame, rows = table.frame.copy(), trial.data.test.rows
    for column in frame:
        if column == "Survived":
            frame.loc[rows, column] = 1 - frame.loc[rows, column]
        elif frame[column].dtype.kind in "if":
            frame.loc[rows, column] = 7 + 1000 * frame.loc[rows, column].fillna(1)
        else:
            frame.loc[rows, column] = "unseen"

    before = train_by_hand(trial)
    after = train_by_hand(trial_for(line, table._replace(frame=frame)))
    assert not np.allclose(before.test_outputs, after.test_outputs)
    for name, weight in before.weights.items():
        assert weight.tobytes() == after.weights[name].tobytes()


@pytest.mark.parametrize("dataset", ["titanic", "wine"])
def test_class_scores_follow_from_the_predictions(dataset):
    trial = trial_for(f"dataset={dataset} train.epochs=3")
    outputs = train_by_hand(trial).test_outputs
    table = predictions_table(trial.data, outputs)
    probabilities = table.filter(like="probability_").to_numpy()
    binary = dataset == "titanic"
    labels = {"y_true": table.actual, "y_pred": table.prediction}
    average = "binary" if binary else "macro"
    cells = {"tp": (1, 1), "fp": (0, 1), "tn": (0, 0), "fn": (1, 0)} if binary else {}
    counts = table.value_counts(["actual", "prediction"])
    assert compute_scores(trial.data, "test", trial.spec.network.loss, outputs) == pytest.approx(
        {
            **{f"test_{name}": counts[cell] for name, cell in cells.items()},
            "test_precision": metrics.precision_score(**labels, average=average),
            "test_recall": metrics.recall_score(**labels, average=average),
            "test_loss": metrics.log_loss(table.actual, probabilities),
            "test_accuracy": metrics.accuracy_score(table.actual, table.prediction),
            "test_f1": metrics.f1_score(**labels, average=average),
            "test_auc": metrics.roc_auc_score(
                table.actual, probabilities[:, 1] if binary else probabilities, multi_class="ovr"
            ),
        }
    )


def test_regression_is_scored_in_the_targets_units():
    data = trial_for("dataset=diabetes").data
    mean = naive_scores(data)["test_rmse"]
    off_by_ten = data.test.y + 10 / data.target.scale
    assert compute_scores(data, "test", "mse", off_by_ten)["test_rmse"] == pytest.approx(10)
    assert compute_scores(data, "test", "mse", 0 * data.test.y)["test_rmse"] == pytest.approx(mean)
    assert scores_by_hand("dataset=diabetes")["test_rmse"] < mean


@pytest.mark.parametrize(("loss", "expected"), [("mse", 4.625), ("mae", 1.75), ("huber", 1.3125)])
def test_regression_losses_worked_by_hand(loss, expected):
    assert mean_loss(loss, np.array([[0.5], [-3.0]]), np.zeros((2, 1))) == expected


def test_balanced_classes_count_the_same_in_all():
    trial = trial_for("dataset=wine train.class_weight=balanced")
    assert trial.data.train.y.sum(axis=0) * trial.spec.class_weights == pytest.approx([124 / 3] * 3)


@pytest.mark.parametrize(
    ("line", "unused"),
    [
        ("model.dropout=0.5 train.schedule=step train.step_epochs=2", []),
        ("model=neuron model.dropout=0.5", ["model.dropout"]),
        ("model.layers=[relu] model.norm=batch", ["model.dropout"]),
        ("dataset=digits model=cnn model.dropout=0.5", []),
        (
            "dataset=digits model=cnn preprocess.clip=3 importance=true",
            ["preprocess.clip", "importance"],
        ),
        ("train.step_epochs=2", ["train.step_epochs"]),
        ("split.kind=cv split.folds=3", []),
        ("split.folds=3", ["split.folds"]),
        ("split.kind=cv split.test=0.3", ["split.test"]),
    ],
)
def test_a_setting_without_effect_is_pointed_out(line, unused):
    assert [note.split()[0] for note in job_notes(job_for(line), [])] == unused


def test_a_huge_penalty_is_not_divergence():
    assert not train_by_hand(trial_for("train.l2=1e7 train.epochs=2")).diverged_at


def test_training_stops_at_the_first_epoch_that_reaches_the_target():
    full, stopped = (train_by_hand(trial_for(line)) for line in ("", "train.target_loss=0.45"))
    first = np.argmax(full.curves["train_loss"] <= 0.45) + 1
    assert 1 < stopped.best["epochs_to_target"] == first == len(stopped.curves["epoch"])
    assert_array_equal(stopped.losses, full.losses[: 20 * first])


def test_early_stopping_restores_batch_norms_statistics_too():
    stopped = train_by_hand(trial_for(f"{STOPS_EARLY} model.norm=batch"))
    epochs = stopped.best["best_epoch"]
    short = train_by_hand(trial_for(f"optimizer.lr=0.003 model.norm=batch train.epochs={epochs}"))
    assert "norm0.running_var" in stopped.weights
    np.testing.assert_equal(stopped.weights, short.weights)
    assert_array_equal(stopped.test_outputs, short.test_outputs)


def test_the_majority_class_comes_from_the_training_rows():
    data = trial_for().data
    assert naive_scores(data) == {"test_accuracy": 110 / 179}
    flipped = replace(data, test=replace(data.test, y=1 - data.test.y))
    assert naive_scores(flipped) == {"test_accuracy": 69 / 179}


def test_auc_is_left_out_when_the_test_rows_lack_a_class():
    assert "test_auc" not in scores_by_hand("dataset=wine split.kind=ordered train.epochs=1")


@pytest.mark.parametrize(
    ("line", "count"),
    [
        ("", 32),
        ("train.checkpoints=6", 6),
        ("model.hidden=[1000,1000]", 10),
        ("model.hidden=[1000,1000] optimizer=sgd", 32),
        ("model.hidden=[3100,3100]", 2),
    ],
)
def test_a_larger_network_keeps_fewer_checkpoints(line, count):
    assert trial_for(line).monitoring.checkpoints == count


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("train.epochs=30 train.patience=2 optimizer.lr=0.02", "agree"),
        pytest.param(f"{CHAOTIC} impl=[scratch,torch]", "drift", marks=pytest.mark.long),
        ("impl=scratch +impl.mine._target_=faults.in_scratch.SummedBias", "disagree"),
    ],
)
def test_two_checkpoints_are_enough_for_a_verdict(workers, monkeypatch, line, kind):
    monkeypatch.setattr("lockstep.training.specs.MAX_CHECKPOINT_BYTES", 0)
    history = train_by_hand(trial_for(line))
    assert [state.step for state in history.checkpoints] == [0, len(history.losses)]
    assert verdict_of(line, workers).kind == kind

"""The tutorials' results, and the preset that fails."""

import numpy as np
import pytest
from support import ROOT, job_for, logged_runs, measures, scores_by_hand, train_by_hand, trial_for

EVERY_RUN = {"comparison", "loss_by_step", "missing_values"}


def figures(results):
    """Of each run in MLflow."""
    client, runs = logged_runs(results)
    files = [[file.path for file in client.list_artifacts(run.info.run_id)] for run in runs]
    return [{path[:-4] for path in paths if path.endswith(".png")} for paths in files]


def test_ads_neuron(command, results, public_data):
    assert command("experiment=ads_neuron figures=true").verdict.kind == "agree"
    assert (
        "23 true positives, 12 false negatives, 7 false positives, 58 true negatives.\n"
        in command.printed
    )
    for run in logged_runs(results)[1]:
        assert [run.data.metrics[f"test_{k}"] for k in ("tp", "fn", "fp", "tn")] == [23, 12, 7, 58]
    own = {"classes", "parameters_by_step", "decision_boundary", "confusion_matrix"}
    assert figures(results) == [EVERY_RUN | own | {"correlations", "actual_and_predicted"}] * 3


def test_linear_neuron(command, results):
    assert command("experiment=linear_neuron figures=true").verdict.kind == "agree"
    assert "Weights: w[x] = 1.000365, b = 0.996543.\n" in command.printed
    own = {"batch_and_whole_loss", "fitted_line", "parameters_by_step"}
    assert figures(results) == [EVERY_RUN | own] * 3


def test_linear_neuron_for_longer_and_faster():
    longer = train_by_hand(trial_for("experiment=linear_neuron train.epochs=1000"))
    assert [weight.item() for weight in longer.weights.values()] == pytest.approx([1, 1], abs=1e-12)
    assert train_by_hand(trial_for("experiment=linear_neuron optimizer.lr=0.05")).diverged_at


def test_pima_optimizers(command, results, public_data):
    command("experiment=pima_optimizers")
    steps = {}
    for run in logged_runs(results)[1]:
        assert run.data.tags["verdict"] == "agree"
        assert run.data.metrics["train_loss"] <= 0.5134
        settings = (run.data.params["optimizer.name"], run.data.params["optimizer.lr"])
        steps[settings] = run.data.metrics["epochs_to_target"]
    assert steps["adam", "0.1"] < steps["momentum", "0.3"] < steps["sgd", "0.3"]


def test_a_sweeps_figure_goes_to_all_its_runs(command, results, public_data):
    command("experiment=pima_optimizers impl=scratch figures=true train.epochs=50")
    assert "The training loss never reached 0.5134" in command.printed
    assert f"Learning curves of the sweep: {command.ending.figures[0]}" in command.printed
    assert ["sweep" in found for found in figures(results)] == [True] * 3


@pytest.mark.parametrize(
    ("preset", "sizes", "rows", "test_positives"),
    [
        ("titanic_two_layer", (6, 4, 1), (624, 0, 267), 96),
        ("churn_sequential", (12, 6, 6, 1), (7000, 0, 3000), 621),
        ("pima_optimizers", (8, 5, 1), (375, 80, 81), 40),
    ],
)
def test_the_presets_have_the_tutorials_sizes_and_splits(
    public_data, preset, sizes, rows, test_positives
):
    trial = trial_for(f"experiment={preset}")
    assert trial.spec.network.sizes == sizes
    assert (len(trial.data.train), len(trial.data.validation), len(trial.data.test)) == rows
    assert trial.data.test.y.sum() == test_positives


def test_wrong_gradient_is_as_the_docs_show(command):
    outcome = command("experiment=wrong_gradient", status=1)
    fault = outcome.verdict.fault
    assert (fault.odd_one_out, fault.difference.phase) == ("tutorial", "gradient")
    assert (fault.step, fault.difference.layer, fault.layer) == (1, "dense0", "activation0")
    accuracy = {name: found["test_accuracy"] for name, found in measures(outcome).items()}
    assert accuracy["tutorial"] >= accuracy["scratch"] - 0.01

    page = (ROOT / "docs/experiments.md").read_text(encoding="utf-8")
    assert f"disagree: {outcome.verdict.sentence}" in page
    for name, share in accuracy.items():
        gradient = "wrong" if name == "tutorial" else "correct"
        assert f"| the {gradient} gradient | {share:.1%} |" in page
    assert outcome.job != job_for("experiment=titanic_two_layer").key()


def test_wrong_pooling_is_placed_at_the_backward_pass_of_the_pooling(command, results):
    outcome = command("experiment=wrong_pooling train.epochs=1 figures=true", status=1)
    fault = outcome.verdict.fault
    assert (fault.odd_one_out, fault.difference.phase, fault.layer) == (
        "student",
        "gradient",
        "pool0",
    )
    assert f"disagree: {outcome.verdict.sentence}" in (ROOT / "docs/networks.md").read_text("utf-8")
    assert ["misclassified" in found for found in figures(results)] == [True] * 4


def test_overwriting_is_right_where_the_windows_do_not_overlap(command):
    line = "experiment=wrong_pooling impl=scratch model=cnn model.layers=null train.epochs=1"
    assert command(line).verdict.kind == "agree"


@pytest.mark.long
@pytest.mark.parametrize(
    ("preset", "least"),
    [("mnist_cnn", 0.965), ("banking_lstm", 0.78), ("banking_transformer", 0.81)],
)
def test_the_presets_for_images_and_text_agree_and_score(command, public_data, preset, least):
    assert command(f"experiment={preset} train.target_loss=1000").verdict.kind == "agree"
    scores = [scores_by_hand(f"experiment={preset} seed={seed}") for seed in range(3)]
    assert np.mean([each["test_accuracy"] for each in scores]) >= least


@pytest.mark.long
@pytest.mark.parametrize(
    ("preset", "least"), [("titanic_two_layer", 0.805), ("churn_sequential", 0.853)]
)
def test_the_long_presets_agree_and_score(command, public_data, preset, least):
    assert command(f"experiment={preset}").verdict.kind == "agree"
    scores = [scores_by_hand(f"experiment={preset} seed={seed}") for seed in range(10)]
    assert np.mean([each["test_accuracy"] for each in scores]) >= least

"""Which figures a run gets, and that they show its numbers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.datasets import load_digits
from support import train_by_hand, trial_for

from lockstep.data.sources import LoadedTable
from lockstep.reporting.figures import attention, dataset, fit, images, steps
from lockstep.reporting.figures.gallery import DATA_FIGURES, RUN_FIGURES, draw_gallery
from lockstep.reporting.style import needs_log_axis

TWO_INPUTS = "dataset.drop=[PassengerId,Name,Ticket,Cabin,Sex,SibSp,Parch,Embarked,Pclass]"
ALWAYS = "missing_values loss_by_step"


def trained(line, frame=None):
    trial = trial_for(line, None if frame is None else LoadedTable(frame, "hash"))
    return trial, {"scratch": train_by_hand(trial)}


def lines(figure):
    return {line.get_label(): line.get_xydata() for line in figure.axes[0].lines}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("dataset=digits", "correlations confusion_matrix actual_and_predicted"),
        ("dataset=diabetes", "correlations actual_and_predicted"),
        ("dataset=line", "fitted_line actual_and_predicted"),
        ("model=neuron split.test=0", "correlations parameters_by_step batch_and_whole_loss"),
        (f"{TWO_INPUTS} split.test=0", "correlations classes decision_boundary"),
        ("experiment=linear_neuron optimizer.lr=1e300", "parameters_by_step batch_and_whole_loss"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid value")
def test_a_run_gets_the_figures_that_fit_it(line, expected):
    trial, histories = trained(f"{line} train.epochs=1")
    drawn = {draw.__name__ for draw in DATA_FIGURES if draw(trial)}
    drawn |= {draw.__name__ for draw in RUN_FIGURES if draw(trial, histories)}
    assert drawn == {*ALWAYS.split(), *expected.split()}


def test_the_first_steps_of_a_line_worked_by_hand():
    """Row (0, 1) costs 1, and moves b to 0.02. All rows cost the mean of 1^2 to 10^2."""
    trial, histories = trained("experiment=linear_neuron")
    losses = lines(steps.batch_and_whole_loss(trial, histories))
    assert_allclose(losses["the step's own row"][:2], [[1, 1], [2, 1.98**2]])
    assert_allclose(losses["all training rows"][:2, 1], [38.5, 38.5 - 0.22 + 0.0004])
    bias = lines(steps.parameters_by_step(trial, histories))["b"]
    assert_allclose(bias[[0, 1, 1000]], [[0, 0], [1, 0.02], [1000, 0.996543]], atol=1e-6)


def test_the_fitted_line_is_in_the_tables_units():
    line = "dataset=line model=neuron optimizer=sgd train.epochs=200"
    found = lines(fit.fitted_line(*trained(line)))
    for name in ("scratch", "least squares: slope 1, intercept 1"):
        assert_allclose(found[name][:, 1], found[name][:, 0] + 1)
        assert_allclose(found[name][[0, -1], 0], [-0.45, 9.45])


def test_the_boundary_is_where_the_logit_is_0():
    trial, histories = trained(f"{TWO_INPUTS} model=neuron optimizer=sgd")
    [_, contour, *_] = fit.decision_boundary(trial, histories).axes[0].collections
    points, weights = contour.get_paths()[0].vertices, histories["scratch"].weights
    x = (points - trial.data.input_offsets) / trial.data.input_scales
    assert len(x) > 100
    assert_allclose(x @ weights["dense0.weight"] + weights["dense0.bias"], 0, atol=1e-9)


def test_implementations_share_a_panel_only_if_their_results_are_the_same():
    trial, histories = trained("train.epochs=1")
    histories |= {"keras": histories["scratch"], "mine": train_by_hand(trial_for("train.epochs=9"))}
    titles = [axes.get_title() for axes in fit.confusion_matrix(trial, histories).axes]
    assert titles == ["scratch and keras", "mine"]


def test_missing_values_are_counted_before_they_are_filled():
    axes = dataset.missing_values(trial_for()).axes[0]
    names = [label.get_text() for label in axes.get_yticklabels()]
    rows = {
        name: round(891 * bar.get_width()) for name, bar in zip(names, axes.patches, strict=True)
    }
    assert {name: n for name, n in rows.items() if n} == {"Cabin": 687, "Age": 177, "Embarked": 2}


def test_names_are_not_taken_for_formulas(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(40, 2)), columns=[r"$\cost$", "_$^$"])
    frame["Survived"] = [r"$\no$", "$_$"] * 20
    trial, histories = trained("dataset.drop=[] model=neuron train.batch_size=8", frame)
    draw_gallery(tmp_path, trial, histories)
    assert len(list(tmp_path.glob("*.png"))) == 9


def test_the_loss_axis_is_logarithmic_beyond_two_orders_of_magnitude():
    assert needs_log_axis([[1.0, 0.5], [0.001, 0.0, np.nan]])
    assert not needs_log_axis([[1.0, 0.02, 0.0]])
    assert not needs_log_axis([])


def test_correlations_that_are_summed_in_pieces(monkeypatch):
    monkeypatch.setattr(dataset, "ROWS_AT_ONCE", 100)
    rows = trial_for("preprocess.scale=none").data.train
    expected = np.corrcoef(np.hstack([rows.x, rows.y])[:, [0, 4, 9]], rowvar=False)
    assert_allclose(dataset.correlation_matrix([rows.x, rows.y], [0, 4, 9]), expected, atol=1e-14)


def test_the_misclassified_images_are_the_most_confident_mistakes():
    trial, histories = trained("dataset=digits model=cnn model.channels=[2] train.epochs=1")
    test, outputs = trial.data.test, histories["scratch"].test_outputs
    wrong = np.flatnonzero(outputs.argmax(axis=1) != test.actual)
    worst = wrong[softmax(outputs, axis=1)[wrong].max(axis=1).argmax()]
    figure = images.misclassified(trial, histories)
    assert figure.get_suptitle() == f"digits: {len(wrong)} of 360 test images are wrong"
    assert not any(draw(trial) for draw in DATA_FIGURES)
    first = figure.axes[0]
    assert first.get_title().startswith(f"{test.actual[worst]},\nnot {outputs[worst].argmax()} (")
    assert_allclose(
        first.images[0].get_array(), load_digits().images[test.rows[worst]] / 16, 0, 1e-9
    )


def test_the_attention_map_shows_each_heads_weights_on_a_text(tmp_path):
    texts = ["a $cheap$ red car", "a slow blue boat today"] * 20
    pd.DataFrame({"text": texts, "kind": ["car", "boat"] * 20}).to_csv(tmp_path / "texts.csv")
    line = f"dataset=file dataset.path={tmp_path}/texts.csv dataset.target=kind dataset.text=text"
    line += " split.copies=apart model=transformer model.embedding=6 model.heads=3 train.epochs=1"
    trial, histories = trained(f"{line} impl=scratch")
    panels = attention.attention_map(trial, histories).axes[:-1]  # the last is the colour bar
    assert [axes.get_title() for axes in panels] == ["head 0", "head 1", "head 2"]
    for axes in panels:
        assert len(axes.get_yticklabels()) == 6
        assert_allclose(axes.images[0].get_array().sum(axis=1), np.ones(6))
    draw_gallery(tmp_path, trial, histories)
    assert {"attention_map", "correlations"} & {file.stem for file in tmp_path.iterdir()} == {
        "attention_map"
    }

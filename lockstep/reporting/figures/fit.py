"""What the trained network does. Implementations with the same result share a panel."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lockstep.core.arrays import PreparedData
from lockstep.core.evaluation import class_indices, log_probabilities
from lockstep.reporting.figures.canvas import (
    escape_label,
    group_equal,
    legend,
    line_style,
    nearly_equal,
    new_figure,
    shorten_label,
)
from lockstep.reporting.figures.table import can_scatter_classes, sample, scatter_classes
from lockstep.reporting.style import PALETTE
from lockstep.results.scores import confusion_counts
from lockstep.training.history import History
from lockstep.training.plot_data import GRID_SIDE, input_grid
from lockstep.training.trial import Trial
from lockstep_spec import Array

MAX_CLASSES = 20
ROWS_SIDE_BY_SIDE = 50


def decision_boundary(trial: Trial, histories: dict[str, History]) -> Figure | None:
    data, results = trial.data, group_equal(_outputs(histories, "grid_outputs"), nearly_equal)
    if not (results and can_scatter_classes(data)):
        return None
    rows = "test" if data.test else "training"
    title = f"{trial.config.dataset.name}: the decision boundary and the {rows} rows"
    figure, panels = new_figure(title, len(results), width=5, height=4.8)
    across, up = data.in_own_units(input_grid(data)).T.reshape(2, GRID_SIDE, GRID_SIDE)
    for axes, (names, outputs) in zip(panels, results.items(), strict=True):
        log_p = log_probabilities(outputs)
        for number in np.unique(class_indices(outputs)):
            lead = log_p[:, number] - np.delete(log_p, number, axis=1).max(axis=1)
            surface = (across, up, lead.reshape(across.shape))
            axes.contourf(*surface, [0, lead.max() + 1], colors=PALETTE[number], alpha=0.15)
            axes.contour(*surface, [0], colors="0.2", linewidths=1)
        scatter_classes(axes, data, data.test or data.train)
        axes.set_title(names)
    legend(figure)
    return figure


def fitted_line(trial: Trial, histories: dict[str, History]) -> Figure | None:
    data, results = trial.data, _outputs(histories, "grid_outputs")
    if data.target.classes or not results:
        return None
    figure, [axes] = new_figure(
        f"{trial.config.dataset.name}: the fit, beside least squares", width=7
    )
    along, x = data.in_own_units(input_grid(data))[:, 0], data.in_own_units(data.train.x)[:, 0]
    for name, outputs in results.items():
        axes.plot(along, data.target.in_own_units(outputs), **line_style(name, len(along)))
    y = data.train.actual.astype(float)
    slope, intercept = np.linalg.lstsq(np.column_stack([x, np.ones_like(x)]), y)[0]
    label = f"least squares: slope {slope:.6g}, intercept {intercept:.6g}"
    axes.plot(along, slope * along + intercept, color=PALETTE[2], linewidth=0.8, label=label)
    shown = sample(data.train)
    axes.plot(x[shown], y[shown], "o", color="0.2", fillstyle="none", label="training rows")
    axes.set(xlabel=escape_label(data.inputs[0]), ylabel=escape_label(data.target.name))
    legend(figure)
    return figure


def confusion_matrix(trial: Trial, histories: dict[str, History]) -> Figure | None:
    classes, results = trial.data.target.classes or [], _outputs(histories, "test_outputs")
    if not (results and 0 < len(classes) <= MAX_CLASSES):
        return None
    counts = {name: confusion_counts(trial.data, outputs) for name, outputs in results.items()}
    counts = group_equal(counts, np.array_equal)
    labels = [*map(shorten_label, classes)]
    longest = max(map(len, labels))
    side = 3.3 + 0.25 * len(classes) + 0.06 * (longest - 1)
    slant: dict[str, Any] = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if longest > 4 else {}
    )
    title = f"{trial.config.dataset.name}: the test rows, by {trial.data.target.name}"
    figure, panels = new_figure(title, len(counts), side, side + 0.3)
    for axes, (names, matrix) in zip(panels, counts.items(), strict=True):
        axes.imshow(matrix, cmap="Blues", vmin=0, aspect="auto")
        for (row, column), count in np.ndenumerate(matrix):
            kind = ("TN ", "FP ", "FN ", "TP ")[2 * row + column] if len(classes) == 2 else ""
            color = "white" if count > matrix.max() / 2 else "black"
            axes.text(column, row, f"{kind}{count:,}", color=color, ha="center", va="center")
        axes.set_xticks(range(len(classes)), labels, **slant)
        axes.set_yticks(range(len(classes)), labels)
        axes.set(title=names, xlabel="predicted", ylabel="actual")
    return figure


def actual_and_predicted(trial: Trial, histories: dict[str, History]) -> Figure | None:
    data, results = trial.data, group_equal(_outputs(histories, "test_outputs"), nearly_equal)
    if not results or len(data.target.classes or ()) > MAX_CLASSES:
        return None
    title = f"{trial.config.dataset.name}: actual and predicted {data.target.name}"
    figure, panels = new_figure(title, len(results), width=6.5 if len(results) == 1 else 4.6)
    for axes, (names, outputs) in zip(panels, results.items(), strict=True):
        (_plot_classes if data.target.classes else _plot_values)(axes, data, outputs)
        axes.set_title(names)
    legend(figure)
    return figure


def _plot_classes(axes: Axes, data: PreparedData, outputs: Array) -> None:
    """Row by row. Between two classes, a prediction is drawn at its probability."""
    classes, rows = data.target.classes or [], slice(ROWS_SIDE_BY_SIDE)
    if is_sorted := bool((np.diff(data.test.rows) > 0).all()):  # perhaps by class, then
        rows = slice(None, None, -(-len(data.test) // ROWS_SIDE_BY_SIDE))
    actual, predicted = class_indices(data.test.y[rows]), class_indices(outputs[rows])
    heights, label = predicted, "predicted"
    if len(classes) == 2:
        heights, label = np.exp(log_probabilities(outputs[rows])[:, 1]), "predicted probability"
        axes.axhline(0.5, color="0.8", linewidth=1)
    along, wrong = np.arange(1, len(actual) + 1), actual != predicted
    axes.vlines(along[wrong], actual[wrong], heights[wrong], PALETTE[1], lw=1, label="wrong")
    axes.plot(along, actual, "o", color="0.2", fillstyle="none", label="actual")
    axes.plot(along, heights, ".", color=PALETTE[0], label=label)
    axes.set_yticks(range(len(classes)), [*map(shorten_label, classes)])
    axes.set_xlabel(
        f"{'' if is_sorted else 'the first '}{len(actual)} of {len(data.test):,} test rows"
    )


def _plot_values(axes: Axes, data: PreparedData, outputs: Array) -> None:
    actual, predicted = data.test.actual, data.target.in_own_units(outputs)
    shown, ends = sample(data.test), [actual.min(), actual.max()]
    axes.plot(actual[shown], predicted[shown], ".", color=PALETTE[0], alpha=0.7, label="test rows")
    axes.plot(ends, ends, color="0.4", linewidth=1, label="no error")
    axes.set(xlabel="actual", ylabel="predicted")


def _outputs(histories: dict[str, History], kind: str) -> dict[str, Array]:
    found = {name: getattr(history, kind) for name, history in histories.items()}
    return {name: each for name, each in found.items() if len(each) and np.isfinite(each).all()}

"""Figures of the trained network's predictions. Equal results share a panel."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lockstep.core.arrays import PreparedData
from lockstep.core.evaluation import class_indices, log_probabilities
from lockstep.reporting.figures import canvas
from lockstep.reporting.figures.dataset import can_scatter_classes, sample_rows, scatter_classes
from lockstep.reporting.style import BLUE, GREEN, PALETTE, RED
from lockstep.results.scores import confusion_counts
from lockstep.training.history import History
from lockstep.training.plot_data import GRID_SIDE, input_grid
from lockstep.training.trial import Trial
from lockstep_spec import Array

MAX_CLASSES = 20
MAX_ROWS = 50


def decision_boundary(trial: Trial, histories: dict[str, History]) -> Figure | None:
    data = trial.data
    by_impl = canvas.group_equal(finite_outputs(histories, "grid_outputs"), canvas.nearly_equal)
    if not (by_impl and can_scatter_classes(data)):
        return None
    rows = "test" if data.test else "training"
    title = f"{trial.config.dataset.name}: the decision boundary and the {rows} rows"
    figure, panels = canvas.new_figure(title, len(by_impl), width=5, height=4.8)
    grid_x, grid_y = data.inverse_transform(input_grid(data)).T.reshape(2, GRID_SIDE, GRID_SIDE)
    for axes, (names, outputs) in zip(panels, by_impl.items(), strict=True):
        log_p = log_probabilities(outputs)
        for index in np.unique(class_indices(outputs)):
            # A class is predicted where its margin over the best other class is above 0.
            margin = log_p[:, index] - np.delete(log_p, index, axis=1).max(axis=1)
            surface = (grid_x, grid_y, margin.reshape(grid_x.shape))
            axes.contourf(*surface, [0, margin.max() + 1], colors=PALETTE[index], alpha=0.15)
            axes.contour(*surface, [0], colors="0.2", linewidths=1)
        scatter_classes(axes, data, data.test or data.train)
        axes.set_title(names)
    return canvas.add_legend(figure)


def fitted_line(trial: Trial, histories: dict[str, History]) -> Figure | None:
    """Plot the network's curve beside least squares, for regression on one input."""
    data, by_impl = trial.data, finite_outputs(histories, "grid_outputs")
    if data.target.classes or not by_impl:
        return None
    title = f"{trial.config.dataset.name}: the fit, beside least squares"
    figure, [axes] = canvas.new_figure(title, width=7)
    grid = data.inverse_transform(input_grid(data))[:, 0]
    x = data.inverse_transform(data.train.x)[:, 0]
    for name, outputs in by_impl.items():
        predicted = data.target.inverse_transform(outputs)
        axes.plot(grid, predicted, **canvas.line_style(name, len(grid)))
    y = data.train.actual.astype(float)
    slope, intercept = np.linalg.lstsq(np.column_stack([x, np.ones_like(x)]), y)[0]
    label = f"least squares: slope {slope:.6g}, intercept {intercept:.6g}"
    axes.plot(grid, slope * grid + intercept, color=GREEN, linewidth=0.8, label=label)
    shown = sample_rows(data.train)
    axes.plot(x[shown], y[shown], "o", color="0.2", fillstyle="none", label="training rows")
    axes.set_xlabel(canvas.escape_label(data.inputs[0]))
    axes.set_ylabel(canvas.escape_label(data.target.name))
    return canvas.add_legend(figure)


def confusion_matrix(trial: Trial, histories: dict[str, History]) -> Figure | None:
    classes, by_impl = trial.data.target.classes or [], finite_outputs(histories, "test_outputs")
    if not (by_impl and 0 < len(classes) <= MAX_CLASSES):
        return None
    counts = {name: confusion_counts(trial.data, outputs) for name, outputs in by_impl.items()}
    counts = canvas.group_equal(counts, np.array_equal)
    labels = [*map(canvas.shorten_label, classes)]
    longest = max(map(len, labels))
    side = 3.3 + 0.25 * len(classes) + 0.06 * (longest - 1)
    title = f"{trial.config.dataset.name}: the test rows, by {trial.data.target.name}"
    figure, panels = canvas.new_figure(title, len(counts), side, side + 0.3)
    for axes, (names, matrix) in zip(panels, counts.items(), strict=True):
        axes.imshow(matrix, cmap="Blues", vmin=0, aspect="auto")
        for (row, column), count in np.ndenumerate(matrix):
            kind = ("TN ", "FP ", "FN ", "TP ")[2 * row + column] if len(classes) == 2 else ""
            color = "white" if count > matrix.max() / 2 else "black"
            axes.text(column, row, f"{kind}{count:,}", color=color, ha="center", va="center")
        axes.set_xticks(range(len(classes)), labels, **(canvas.SLANTED if longest > 4 else {}))
        axes.set_yticks(range(len(classes)), labels)
        axes.set(title=names, xlabel="predicted", ylabel="actual")
    return figure


def actual_and_predicted(trial: Trial, histories: dict[str, History]) -> Figure | None:
    data = trial.data
    by_impl = canvas.group_equal(finite_outputs(histories, "test_outputs"), canvas.nearly_equal)
    if not by_impl or len(data.target.classes or ()) > MAX_CLASSES:
        return None
    title = f"{trial.config.dataset.name}: actual and predicted {data.target.name}"
    figure, panels = canvas.new_figure(title, len(by_impl), width=6.5 if len(by_impl) == 1 else 4.6)
    for axes, (names, outputs) in zip(panels, by_impl.items(), strict=True):
        plot = _plot_classes if data.target.classes else _plot_values
        plot(axes, data, outputs)
        axes.set_title(names)
    return canvas.add_legend(figure)


def _plot_classes(axes: Axes, data: PreparedData, outputs: Array) -> None:
    """Plot some test rows' actual and predicted class, or with two classes, the probability."""
    classes, rows, which = data.target.classes or [], slice(MAX_ROWS), "the first "
    if (np.diff(data.test.rows) > 0).all():  # in the table's order, which may be sorted by class
        rows, which = slice(None, None, math.ceil(len(data.test) / MAX_ROWS)), ""
    actual, predicted = class_indices(data.test.y[rows]), class_indices(outputs[rows])
    heights, label = predicted, "predicted"
    if len(classes) == 2:
        heights, label = np.exp(log_probabilities(outputs[rows])[:, 1]), "predicted probability"
        axes.axhline(0.5, color="0.8", linewidth=1)
    x, wrong = np.arange(1, len(actual) + 1), actual != predicted
    axes.vlines(x[wrong], actual[wrong], heights[wrong], RED, lw=1, label="wrong")
    axes.plot(x, actual, "o", color="0.2", fillstyle="none", label="actual")
    axes.plot(x, heights, ".", color=BLUE, label=label)
    axes.set_yticks(range(len(classes)), [*map(canvas.shorten_label, classes)])
    axes.set_xlabel(f"{which}{len(actual)} of {len(data.test):,} test rows")


def _plot_values(axes: Axes, data: PreparedData, outputs: Array) -> None:
    actual, predicted = data.test.actual, data.target.inverse_transform(outputs)
    shown, ends = sample_rows(data.test), [actual.min(), actual.max()]
    axes.plot(actual[shown], predicted[shown], ".", color=BLUE, alpha=0.7, label="test rows")
    axes.plot(ends, ends, color="0.4", linewidth=1, label="no error")
    axes.set(xlabel="actual", ylabel="predicted")


def finite_outputs(histories: dict[str, History], kind: str) -> dict[str, Array]:
    """Return one kind of outputs by implementation, leaving out empty and non-finite ones."""
    outputs = {impl: getattr(history, kind) for impl, history in histories.items()}
    return {impl: out for impl, out in outputs.items() if len(out) and np.isfinite(out).all()}

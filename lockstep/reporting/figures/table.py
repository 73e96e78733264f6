"""The data, before any training."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from lockstep.core.arrays import DataSplit, PreparedData
from lockstep.core.evaluation import class_indices
from lockstep.reporting.figures.canvas import escape_label, legend, new_figure, shorten_label
from lockstep.reporting.style import PALETTE
from lockstep.training.trial import Trial
from lockstep_spec import Array

MAX_COLUMNS = 15
MAX_INPUTS = 2000
MAX_DOTS = 2000
ROWS_AT_ONCE = 4096


def missing_values(trial: Trial) -> Figure:
    shares = pd.Series(trial.data.missing)
    title = f"{trial.config.dataset.name}: missing values" + ("" if shares.any() else " (none)")
    shown = shares.nlargest(2 * MAX_COLUMNS)
    figure, [axes] = new_figure(title, height=1.3 + 0.22 * len(shown))
    bars = axes.barh(
        range(len(shown)), shown, tick_label=[shorten_label(name, 40) for name in shown.index]
    )
    axes.bar_label(bars, fmt=lambda share: f"{100 * share:.3g}%", padding=3)
    axes.set(xlim=(0, 1), ylim=(len(shown) - 0.5, -0.5), xlabel="share of the table's rows")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    if len(shown) < len(shares):
        axes.set_title(f"the {len(shown)} emptiest of {len(shares):,} columns")
    return figure


def correlations(trial: Trial) -> Figure | None:
    """Of the training rows. Several classes have no order, so such a target is left out."""
    data = trial.data
    names, blocks = data.inputs, [data.train.x]
    if has_target := data.train.y.shape[1] == 1:
        names, blocks = [*names, data.target.name], [*blocks, data.train.y]
    varying = np.flatnonzero(np.hstack([np.ptp(block, axis=0) for block in blocks]) > 0)
    varying = np.setdiff1d(varying, trial.encoding.pieces)  # each says what its number does
    if not 3 <= len(varying) <= MAX_INPUTS:
        return None
    matrix = correlation_matrix(blocks, varying)
    strength = np.abs(matrix[-1]) if has_target else np.abs(matrix).sum(axis=0)
    kept = np.sort(np.argsort(-strength, kind="stable")[:MAX_COLUMNS])
    matrix, labels = matrix[np.ix_(kept, kept)], [shorten_label(names[i]) for i in varying[kept]]

    side = 2.6 + 0.42 * len(kept)
    figure, [axes] = new_figure(
        f"{trial.config.dataset.name}: correlations", width=side + 1, height=side
    )
    figure.colorbar(axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1), shrink=0.6)
    axes.set_xticks(range(len(kept)), labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(kept)), labels)
    for (row, column), value in np.ndenumerate(matrix):
        color = "white" if abs(value) > 0.6 else "black"
        axes.text(column, row, f"{value:z.2f}", ha="center", va="center", size=7, color=color)
    if len(kept) < len(varying):
        axes.set_title(f"the {len(kept)} most correlated of {len(varying):,} columns")
    return figure


def correlation_matrix(blocks: list[Array], columns: Array) -> Array:
    """Of some columns of matrices that stand side by side. `np.corrcoef` would copy them thrice."""
    mean = np.hstack([block.mean(axis=0) for block in blocks])
    products = np.zeros((len(columns), len(columns)))
    for start in range(0, len(blocks[0]), ROWS_AT_ONCE):
        rows = np.hstack([block[start : start + ROWS_AT_ONCE] for block in blocks])
        centred = (rows - mean)[:, columns]
        products += centred.T @ centred
    lengths = np.sqrt(products.diagonal())
    return products / np.outer(lengths, lengths)


def classes(trial: Trial) -> Figure | None:
    if not can_scatter_classes(trial.data):
        return None
    figure, [axes] = new_figure(f"{trial.config.dataset.name}: the training rows", height=4.8)
    scatter_classes(axes, trial.data, trial.data.train)
    legend(figure)
    return figure


def can_scatter_classes(data: PreparedData) -> bool:
    return len(data.inputs) == 2 and 0 < len(data.target.classes or ()) <= len(PALETTE)


def scatter_classes(axes: Axes, data: PreparedData, part: DataSplit) -> None:
    shown = sample(part)
    points, numbers = data.in_own_units(part.x[shown]), class_indices(part.y[shown])
    for number, label in enumerate(data.target.classes or ()):
        marker, color = "o^sDv"[number % 5], PALETTE[number]
        name = escape_label(f"{data.target.name} = {label}")
        axes.plot(*points[numbers == number].T, marker, c=color, mec="white", mew=0.4, label=name)
    axes.set(xlabel=escape_label(data.inputs[0]), ylabel=escape_label(data.inputs[1]))


def sample(part: DataSplit) -> slice:
    """Rows from all through a part, and no more than a picture can hold."""
    return slice(None, None, -(-len(part) // MAX_DOTS))

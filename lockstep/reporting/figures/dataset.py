"""Figures of the data set: its missing values, correlations, classes and important columns."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from lockstep.core.arrays import DataSplit, PreparedData
from lockstep.core.evaluation import class_indices
from lockstep.models.encoding import TableEncoding
from lockstep.reporting.figures import canvas
from lockstep.reporting.style import PALETTE
from lockstep.training.trial import Trial
from lockstep_spec import Array
from lockstep_spec.shapes import vector

MAX_COLUMNS = 15
MAX_IMPORTANCE_BARS = 25
MAX_INPUTS = 2000
MAX_DOTS = 2000
ROWS_AT_ONCE = 4096


def missing_values(trial: Trial) -> Figure | None:
    """Plot the share of missing values in each column of the table."""
    shares = pd.Series(trial.data.missing)
    if trial.data.input_shape.kind != "vector" and not shares.any():
        return None
    title = f"{trial.config.dataset.name}: missing values" + ("" if shares.any() else " (none)")
    shown = shares.nlargest(2 * MAX_COLUMNS)
    figure, [axes] = canvas.new_figure(title, height=1.3 + 0.22 * len(shown))
    axes.bar_label(_percent_bars(axes, shown), fmt=lambda share: f"{100 * share:.3g}%", padding=3)
    axes.set(xlim=(0, 1), xlabel="share of the table's rows")
    if len(shown) < len(shares):
        axes.set_title(f"the {len(shown)} emptiest of {len(shares):,} columns")
    return figure


def importance_figure(dataset: str, importance: dict[str, float]) -> Figure:
    """Plot each column's permutation importance."""
    shown = pd.Series(importance).head(MAX_IMPORTANCE_BARS)
    title = f"{dataset}: which columns matter"
    figure, [axes] = canvas.new_figure(title, width=7, height=1.4 + 0.24 * len(shown))
    axes.bar_label(_percent_bars(axes, shown), fmt=lambda share: f"{share:+z.1%}", padding=3)
    axes.set_xlabel("increase in held-out error when the column is shuffled")
    axes.margins(x=0.15)
    if len(shown) < len(importance):
        axes.set_title(f"the first {len(shown)} of {len(importance):,} columns")
    return figure


def _percent_bars(axes: Axes, shares: pd.Series) -> BarContainer:
    """Draw a horizontal bar for each column, from the top, on an axis in percent."""
    axes.set_ylim(len(shares) - 0.5, -0.5)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    labels = [canvas.shorten_label(name, 40) for name in shares.index]
    return axes.barh(range(len(shares)), shares, tick_label=labels)


def correlations(trial: Trial) -> Figure | None:
    """Plot the correlations in the training rows. A multi-class target is left out."""
    data = trial.data
    if not isinstance(trial.encoding, TableEncoding):  # images or text
        return None
    names, blocks = data.inputs, [data.train.x]
    has_target = data.train.y.shape[1] == 1  # several classes have no order to correlate
    if has_target:
        names, blocks = [*names, data.target.name], [*blocks, data.train.y]
    varying = np.flatnonzero(np.hstack([np.ptp(block, axis=0) for block in blocks]) > 0)
    varying = np.setdiff1d(varying, trial.encoding.piece_indices)  # pieces repeat their column
    if not 3 <= len(varying) <= MAX_INPUTS:
        return None
    matrix = correlation_matrix(blocks, varying)
    strength = np.abs(matrix[-1]) if has_target else np.abs(matrix).sum(axis=0)
    kept = np.sort(np.argsort(-strength, kind="stable")[:MAX_COLUMNS])
    matrix = matrix[np.ix_(kept, kept)]
    labels = [canvas.shorten_label(names[column]) for column in varying[kept]]

    side = 2.6 + 0.42 * len(kept)
    title = f"{trial.config.dataset.name}: correlations"
    figure, [axes] = canvas.new_figure(title, width=side + 1, height=side)
    figure.colorbar(axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1), shrink=0.6)
    axes.set_xticks(range(len(kept)), labels, **canvas.SLANTED)
    axes.set_yticks(range(len(kept)), labels)
    for (row, column), value in np.ndenumerate(matrix):
        color = "white" if abs(value) > 0.6 else "black"
        axes.text(column, row, f"{value:z.2f}", ha="center", va="center", size=7, color=color)
    if len(kept) < len(varying):
        axes.set_title(f"the {len(kept)} most correlated of {len(varying):,} columns")
    return figure


def correlation_matrix(blocks: list[Array], columns: Array) -> Array:
    """Return `np.corrcoef` of these columns of `np.hstack(blocks)`, without copying the data."""
    mean = np.hstack([block.mean(axis=0) for block in blocks])
    products = np.zeros((len(columns), len(columns)))
    for start in range(0, len(blocks[0]), ROWS_AT_ONCE):
        rows = np.hstack([block[start : start + ROWS_AT_ONCE] for block in blocks])
        centred = (rows - mean)[:, columns]
        products += centred.T @ centred
    lengths = np.sqrt(products.diagonal())
    return products / np.outer(lengths, lengths)


def classes(trial: Trial) -> Figure | None:
    """Scatter the training rows of a data set with two inputs, coloured by class."""
    if not can_scatter_classes(trial.data):
        return None
    title = f"{trial.config.dataset.name}: the training rows"
    figure, [axes] = canvas.new_figure(title, height=4.8)
    scatter_classes(axes, trial.data, trial.data.train)
    return canvas.add_legend(figure)


def can_scatter_classes(data: PreparedData) -> bool:
    return data.input_shape == vector(2) and 0 < len(data.target.classes or ()) <= len(PALETTE)


def scatter_classes(axes: Axes, data: PreparedData, rows: DataSplit) -> None:
    shown = sample_rows(rows)
    points, indices = data.inverse_transform(rows.x[shown]), class_indices(rows.y[shown])
    for index, label in enumerate(data.target.classes or ()):
        marker, color = "o^sDv"[index % 5], PALETTE[index]
        name = canvas.escape_label(f"{data.target.name} = {label}")
        axes.plot(*points[indices == index].T, marker, c=color, mec="white", mew=0.4, label=name)
    axes.set(xlabel=canvas.escape_label(data.inputs[0]), ylabel=canvas.escape_label(data.inputs[1]))


def sample_rows(rows: DataSplit) -> slice:
    """Return a slice of at most MAX_DOTS evenly spaced rows."""
    return slice(None, None, math.ceil(len(rows) / MAX_DOTS))

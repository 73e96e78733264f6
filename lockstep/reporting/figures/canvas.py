"""Layout, labels and legends that all figures share."""

import math
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lockstep.core.text import join_with_and
from lockstep.reporting.style import impl_style, needs_log_axis
from lockstep_spec import Array

Value = TypeVar("Value")
SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}  # tick labels

# A name in a script that the font lacks is drawn as boxes, and needs no warning for each letter.
warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font")


def new_figure(
    title: str, panels: int = 1, width: float = 4.2, height: float = 4.1, rows: int = 1
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its panels, row by row. A row has `panels`, each `width` inches wide."""
    figure = Figure(figsize=(max(width * panels, 6), height), dpi=120, layout="constrained")
    figure.suptitle(escape_label(title), fontweight="bold")
    grid = list(figure.subplots(rows, panels, squeeze=False).flat)
    for axes in grid:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def format_count_axis(axes: Axes, unit: str) -> None:
    """Label the x axis as a count of steps or epochs, with integer ticks and a grid."""
    axes.set_xlabel(unit)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.grid(alpha=0.2)


def format_loss_axes(axes: Axes, unit: str) -> None:
    """Format a panel once its losses are plotted, with a log scale if they span a wide range."""
    if needs_log_axis(line.get_ydata() for line in axes.lines):
        axes.set_yscale("log", nonpositive="mask")
    format_count_axis(axes, unit)


def add_legend(figure: Figure) -> Figure:
    """Add one legend under all the panels, in as few rows as fit, and return the figure."""
    entries: dict[str, Artist] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    if entries:
        inches_each = 0.75 + 0.07 * max(map(len, entries))
        rows = math.ceil(len(entries) / max(1, figure.get_figwidth() // inches_each))
        columns = math.ceil(len(entries) / rows)
        options: dict[str, Any] = {"ncols": columns, "frameon": False, "handlelength": 3}
        figure.legend(entries.values(), entries.keys(), loc="outside lower center", **options)
    return figure


def line_style(impl: str, points: int) -> dict[str, Any]:
    """Return an implementation's options for `plot`. A very short line gets markers."""
    color, width, dashes = impl_style(impl)
    marker = {"marker": "o", "markersize": 2.2 * width} if points < 3 else {}
    return {"label": impl, "color": color, "linewidth": width, "linestyle": dashes, **marker}


def escape_label(text: object) -> str:
    """Escape a user's text, so that Matplotlib doesn't read it as a formula."""
    return str(text).replace("$", r"\$")


def shorten_label(text: object, longest: int = 24) -> str:
    """Escape a tick label and cut out its middle, since labels often differ only at the ends."""
    words, half = str(text), longest // 2
    return escape_label(words if len(words) <= longest else f"{words[:half]}…{words[1 - half :]}")


def nearly_equal(a: Array, b: Array) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-4, atol=1e-6, equal_nan=True)


def group_equal(values: dict[str, Value], same: Callable[[Value, Value], bool]) -> dict[str, Value]:
    """Merge implementations with equal values, under a name such as "keras and torch"."""
    groups: list[list[str]] = []
    for name, value in values.items():
        if match := next((group for group in groups if same(values[group[0]], value)), None):
            match.append(name)
        else:
            groups.append([name])
    return {join_with_and(group): values[group[0]] for group in groups}

"""What all figures share."""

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
from lockstep.reporting.style import style_of
from lockstep_spec import Array

Value = TypeVar("Value")

# A name in a script that the font lacks is drawn as boxes, and needs no warning for each letter.
warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font")


def new_figure(
    title: str, panels: int = 1, width: float = 4.2, height: float = 4.1
) -> tuple[Figure, list[Axes]]:
    """A figure with a row of panels, each of this width in inches."""
    figure = Figure(figsize=(max(width * panels, 6), height), dpi=120, layout="constrained")
    figure.suptitle(escape_label(title), fontweight="bold")
    row = list(figure.subplots(1, panels, squeeze=False)[0])
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, row


def count_along_x(axes: Axes, unit: str) -> None:
    axes.set_xlabel(unit)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.grid(alpha=0.2)


def scale_to_fit(axes: Axes) -> None:
    """A logarithmic axis, for losses that span more than two orders of magnitude."""
    losses = np.concatenate([[], *(np.asarray(line.get_ydata()) for line in axes.lines)])
    positive = losses[losses > 0]
    if len(positive) and positive.max() > 100 * positive.min():
        axes.set_yscale("log", nonpositive="mask")


def legend(figure: Figure) -> None:
    """One legend under all the panels, in as few rows as its labels fit in."""
    entries: dict[str, Artist] = {}
    for axes in figure.axes:
        entries |= {
            label: each for each, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
    if entries:
        inches_each = 0.75 + 0.07 * max(map(len, entries))
        rows = math.ceil(len(entries) / max(1, figure.get_figwidth() // inches_each))
        columns = math.ceil(len(entries) / rows)
        options: dict[str, Any] = {"ncols": columns, "frameon": False, "handlelength": 3}
        figure.legend(entries.values(), entries.keys(), loc="outside lower center", **options)


def line_style(impl: str, points: int) -> dict[str, Any]:
    color, width, dashes = style_of(impl)
    marker = {"marker": "o", "markersize": 2.2 * width} if points < 3 else {}
    return {"label": impl, "color": color, "linewidth": width, "linestyle": dashes, **marker}


def escape_label(text: object) -> str:
    """A user's words, which Matplotlib must not take for a formula."""
    return str(text).replace("$", r"\$")


def shorten_label(text: object, longest: int = 24) -> str:
    """For a tick. Labels often differ only at their ends, so it is the middle that goes."""
    words, half = str(text), longest // 2
    return escape_label(words if len(words) <= longest else f"{words[:half]}…{words[1 - half :]}")


def nearly_equal(a: Array, b: Array) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-4, atol=1e-6, equal_nan=True)


def group_equal(values: dict[str, Value], same: Callable[[Value, Value], bool]) -> dict[str, Value]:
    """Each different value once, under the names of all the implementations that have it."""
    groups: list[list[str]] = []
    for name, value in values.items():
        if group := next((each for each in groups if same(values[each[0]], value)), None):
            group.append(name)
        else:
            groups.append([name])
    return {join_with_and(group): values[group[0]] for group in groups}

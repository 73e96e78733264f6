"""The jobs of a small sweep, side by side."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lockstep.core.text import join_with_and
from lockstep.reporting.figures.canvas import (
    count_along_x,
    escape_label,
    legend,
    new_figure,
    scale_to_fit,
)
from lockstep.reporting.style import PALETTE
from lockstep.results.run import Run
from lockstep.results.summary.estimates import means_and_intervals

MAX_JOBS = len(PALETTE)
TITLES = {"train_loss": "Training loss", "val_loss": "Validation loss"}


def sweep_figure(dataset: str, runs: list[Run], means: list[pd.DataFrame]) -> Figure:
    """One run of each job: their mean losses, and their epochs to reach the target loss."""
    settings = [run.metadata.settings["train"] for run in runs]
    unit = "epoch" if any(train["batch_size"] for train in settings) else "step"
    targets = {train["target_loss"] for train in settings} - {None}
    validated = any("val_loss" in found for found in means)
    curves = list(TITLES)[: 1 + validated]
    title = f"{dataset}: the jobs of a sweep, in {join_with_and([*dict.fromkeys(r.impl for r in runs)])}"
    figure, panels = new_figure(title, len(curves) + bool(targets))

    labels = _labels(runs)
    for axes, curve in zip(panels, curves, strict=False):
        for found, label, color in zip(means, labels, PALETTE, strict=False):
            if curve in found:
                axes.plot(found[curve], ".-", c=color, markevery=[-1], label=label)
            else:  # it still belongs in the legend
                axes.plot([], [], ".-", c=color, label=label)
        axes.set_title(TITLES[curve])
        scale_to_fit(axes)
        count_along_x(axes, unit)
    for target in targets:
        panels[0].axhline(target, color="0.6", linewidth=1, label="target loss")
    if targets:
        _plot_times(panels[-1], runs, unit)
    legend(figure)
    return figure


def _labels(runs: list[Run]) -> list[str]:
    """The overrides that tell the jobs apart."""
    shared = set.intersection(*(set(run.metadata.overrides) for run in runs))
    return [
        escape_label(" ".join(each for each in run.metadata.overrides if each not in shared))
        + (" (diverged)" if run.diverged else "")
        for run in runs
    ]


def _plot_times(axes: Axes, runs: list[Run], unit: str) -> None:
    epochs = [means_and_intervals(run.results).get("epochs_to_target", 0) for run in runs]
    bars = axes.barh(range(len(runs)), epochs, color=PALETTE)
    texts = axes.bar_label(bars, fmt=lambda n: f"{n:,.0f}" if n else "not reached", padding=3)
    for text, color in zip(texts, PALETTE, strict=False):
        text.set(color=color, fontweight="bold")
    axes.set(title=f"{unit.title()}s to reach the target loss", yticks=[])
    axes.set(xlim=(0, 1.15 * max(1, *epochs)), ylim=(len(runs) - 0.5, -0.5))
    count_along_x(axes, unit)

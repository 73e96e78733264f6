"""The figure of a comparison: the loss curves overlaid, and the weight gap by step."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lockstep.reporting.figures.canvas import (
    count_along_x,
    legend,
    line_style,
    new_figure,
    scale_to_fit,
)
from lockstep.reporting.figures.steps import plot_step_losses
from lockstep.reporting.style import LARGEST_SHOWN, SMALLEST_GAP
from lockstep.training.history import History
from lockstep.verdict.overall import TrialComparison
from lockstep.verdict.recorded import WeightGaps


def comparison_figure(title: str, histories: dict[str, History], trial: TrialComparison) -> Figure:
    validated = any("val_loss" in history.curves for history in histories.values())
    gaps = trial.gaps_to_first
    figure, panels = new_figure(f"{title}: {trial.verdict.kind}", 1 + validated + bool(gaps))

    if any(_needs_steps(history) for history in histories.values()):
        plot_step_losses(panels[0], histories)
        panels[0].set_title("Training loss")
    else:
        _plot_curves(panels[0], histories, "train_loss", "Training loss")
    if validated:
        _plot_curves(panels[1], histories, "val_loss", "Validation loss")
    if gaps:
        _plot_gaps(panels[-1], gaps, trial)
    legend(figure)
    return figure


def _needs_steps(history: History) -> bool:
    """Whether a run is too short or too wild to be seen by epoch."""
    return bool(len(history.losses) and (history.diverged_at or len(history.curves["epoch"]) < 3))


def _plot_curves(axes: Axes, histories: dict[str, History], curve: str, title: str) -> None:
    for name, history in histories.items():
        if curve in history.curves:
            values = history.curves[curve]
            axes.plot(history.curves["epoch"], values, **line_style(name, len(values)))
    axes.set_title(title)
    scale_to_fit(axes)
    count_along_x(axes, "epoch")


def _plot_gaps(axes: Axes, gaps: dict[str, WeightGaps], trial: TrialComparison) -> None:
    for name, found in gaps.items():
        values = np.clip(list(found.by_step.values()), SMALLEST_GAP, LARGEST_SHOWN)
        axes.plot(list(found.by_step), values, **line_style(name, len(values)))
    steps, limits = list(trial.limits), list(trial.limits.values())
    axes.plot(steps, limits, color="0.6", linewidth=1, label="limit for agree")
    if fault := trial.verdict.fault:
        axes.axvline(fault.step, color="#cc79a7", label="first wrong step")
    axes.set(title=f"Largest weight gap to {next(iter(gaps.values())).to}", yscale="log")
    count_along_x(axes, "step")

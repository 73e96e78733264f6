"""Figures that overlay loss curves: of one job's implementations, or of a sweep's jobs."""

from collections.abc import Container

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lockstep.core.text import join_with_and
from lockstep.reporting import style
from lockstep.reporting.figures import canvas
from lockstep.reporting.figures.steps import plot_step_losses
from lockstep.reporting.style import LOSS_TITLES, PALETTE
from lockstep.results.run import Run
from lockstep.results.summary.estimates import means_and_intervals
from lockstep.training.history import History
from lockstep.verdict.overall import TrialComparison

MAX_JOBS = len(PALETTE)  # in a sweep's figure


def comparison_figure(title: str, histories: dict[str, History], trial: TrialComparison) -> Figure:
    """Plot each implementation's losses in one trial, and the weight gap by step."""
    losses = _loss_names([history.curves for history in histories.values()])
    has_gaps = bool(trial.gaps_to_first)
    title += f": {trial.verdict.kind}"
    if trial.verdict.fault and trial.verdict.fault.odd_one_out:
        title += f", and {trial.verdict.fault.odd_one_out} is the odd one out"
    figure, panels = canvas.new_figure(title, len(losses) + has_gaps)
    for axes, loss in zip(panels, losses, strict=False):
        axes.set_title(LOSS_TITLES[loss])
        if loss == "train_loss" and any(map(_needs_step_axis, histories.values())):
            plot_step_losses(axes, histories)
            continue
        for impl, history in histories.items():
            if loss in history.curves:
                values = history.curves[loss]
                axes.plot(history.curves["epoch"], values, **canvas.line_style(impl, len(values)))
        canvas.format_loss_axes(axes, "epoch")
    if has_gaps:
        _plot_gaps(panels[-1], trial)
    return canvas.add_legend(figure)


def sweep_figure(dataset: str, runs: list[Run], mean_curves: list[pd.DataFrame]) -> Figure:
    """Plot the mean losses of one run of each job, and its time to reach train.target_loss."""
    settings = [run.metadata.settings["train"] for run in runs]
    unit = "epoch" if any(train["batch_size"] for train in settings) else "step"
    targets = {train["target_loss"] for train in settings} - {None}
    losses = _loss_names(mean_curves)
    impls = join_with_and(list(dict.fromkeys(run.impl for run in runs)))
    title = f"{dataset}: learning curves ({impls})"
    figure, panels = canvas.new_figure(title, len(losses) + bool(targets))
    for axes, loss in zip(panels, losses, strict=False):
        for curves, label, color in zip(mean_curves, _job_labels(runs), PALETTE, strict=False):
            if loss in curves:
                axes.plot(curves[loss], ".-", c=color, markevery=[-1], label=label)
            else:  # it still belongs in the legend
                axes.plot([], [], ".-", c=color, label=label)
        axes.set_title(LOSS_TITLES[loss])
        canvas.format_loss_axes(axes, unit)
    for target in targets:
        panels[0].axhline(target, color=style.GREY, linewidth=1, label="target loss")
    if targets:
        _plot_time_to_target(panels[-1], runs, unit)
    return canvas.add_legend(figure)


def _loss_names(curves: list[Container[str]]) -> list[str]:
    """Return the losses that get a panel: training, and validation if any run has it."""
    return list(LOSS_TITLES) if any("val_loss" in names for names in curves) else ["train_loss"]


def _needs_step_axis(history: History) -> bool:
    """Return whether a run diverged, or is too short to be plotted by epoch."""
    return bool(len(history.losses) and (history.diverged_at or len(history.curves["epoch"]) < 3))


def _plot_gaps(axes: Axes, trial: TrialComparison) -> None:
    for impl, gaps in trial.gaps_to_first.items():
        values = style.clip_gaps(gaps.by_step.values())
        axes.plot(list(gaps.by_step), values, **canvas.line_style(impl, len(values)))
    limits = style.clip_gaps(trial.limits.values())
    axes.plot(list(trial.limits), limits, color=style.LIMIT_COLOR, lw=1, label=style.LIMIT_LABEL)
    if fault := trial.verdict.fault:
        axes.axvline(fault.step, color=style.FAULT_COLOR, label=style.FAULT_LABEL)
    axes.set(title=style.gap_title(trial), yscale="log")
    canvas.format_count_axis(axes, "step")


def _job_labels(runs: list[Run]) -> list[str]:
    """Label each run with the overrides that not all the runs share."""
    shared = set.intersection(*(set(run.metadata.overrides) for run in runs))
    return [
        canvas.escape_label(" ".join(word for word in run.metadata.overrides if word not in shared))
        + (" (diverged)" if run.diverged else "")
        for run in runs
    ]


def _plot_time_to_target(axes: Axes, runs: list[Run], unit: str) -> None:
    epochs = [means_and_intervals(run.results).get("epochs_to_target", 0) for run in runs]
    bars = axes.barh(range(len(runs)), epochs, color=PALETTE)
    texts = axes.bar_label(bars, fmt=lambda n: f"{n:,.0f}" if n else "not reached", padding=3)
    for text, color in zip(texts, PALETTE, strict=False):
        text.set(color=color, fontweight="bold")
    axes.set(title=f"{unit.title()}s to reach the target loss", yticks=[])
    axes.set(xlim=(0, 1.15 * max(1, *epochs)), ylim=(len(runs) - 0.5, -0.5))
    canvas.format_count_axis(axes, unit)

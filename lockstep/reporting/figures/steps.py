"""Figures of the loss and the parameters, step by step."""

import math
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lockstep.reporting.figures import canvas
from lockstep.reporting.style import LARGEST_SHOWN, PALETTE, RED
from lockstep.results.notes import named_parameters
from lockstep.training.history import History
from lockstep.training.trial import Trial
from lockstep_spec import Array, Tensors

MAX_POINTS = 1000


def loss_by_step(trial: Trial, histories: dict[str, History]) -> Figure | None:
    if trial.config.mode == "native":
        return None
    title = f"{trial.config.dataset.name}: training loss by step"
    figure, [axes] = canvas.new_figure(title, width=7)
    stride = plot_step_losses(axes, histories)
    axes.set_ylabel(f"mean loss of {stride:,} steps" if stride > 1 else "loss")
    return canvas.add_legend(figure)


def plot_step_losses(axes: Axes, histories: dict[str, History]) -> int:
    """Plot the loss by step, and return how many steps are averaged into each point."""
    stride = math.ceil(max(len(history.losses) for history in histories.values()) / MAX_POINTS)
    by_impl = {name: _mask_huge(history.losses) for name, history in histories.items()}
    distinct = canvas.group_equal(by_impl, canvas.nearly_equal)
    for (names, losses), color in zip(distinct.items(), cycle(PALETTE)):
        starts = np.arange(0, len(losses), stride)
        ends = np.append(starts[1:], len(losses))
        means = np.add.reduceat(losses, starts) / (ends - starts)
        style = ".-" if len(means) < 30 else "-"
        axes.plot(ends, means, style, color=color, linewidth=1, alpha=0.85, label=names)
    canvas.format_loss_axes(axes, "step")
    return stride


def batch_and_whole_loss(trial: Trial, histories: dict[str, History]) -> Figure | None:
    """Plot each early step's batch loss beside the loss on all training rows."""
    plan, recorded = trial.plan(), _with_first_steps(histories)
    if not recorded or plan.steps_per_epoch == 1:
        return None
    title = f"{trial.config.dataset.name}: loss before each step"
    figure, panels = canvas.new_figure(title, len(recorded), width=7)
    label = "the step's own row" if plan.batch_size == 1 else "the step's own batch"
    for axes, (names, history) in zip(panels, recorded.items(), strict=True):
        full_loss = _mask_huge(history.first_steps["loss"][:-1])
        steps = np.arange(1, len(full_loss) + 1)
        batch_loss = _mask_huge(history.losses[: len(full_loss)])
        axes.plot(steps, batch_loss, ".", ms=3, alpha=0.6, label=label)
        axes.plot(steps, full_loss, color=RED, label="all training rows")
        axes.set(title=names, ylabel=trial.spec.network.loss)
        canvas.format_loss_axes(axes, "step")
    return canvas.add_legend(figure)


def parameters_by_step(trial: Trial, histories: dict[str, History]) -> Figure | None:
    if not (recorded := _with_first_steps(histories)):
        return None
    title = f"{trial.config.dataset.name}: parameters by step"
    figure, panels = canvas.new_figure(title, len(recorded), width=7)
    for axes, (names, history) in zip(panels, recorded.items(), strict=True):
        by_step = _weights_by_step(history)
        rows = [named_parameters(trial, weights) for weights in by_step.values()]
        for label, color in zip(rows[0], PALETTE, strict=False):
            values = _mask_huge(np.array([row[label] for row in rows]))
            axes.plot(list(by_step), values, color=color, label=canvas.escape_label(label))
        axes.set_title(names)
        canvas.format_count_axis(axes, "step")
    return canvas.add_legend(figure)


def _with_first_steps(histories: dict[str, History]) -> dict[str, History]:
    """Return the histories that recorded their first steps, with equal ones merged."""
    recorded = {name: history for name, history in histories.items() if history.first_steps}
    return canvas.group_equal(recorded, _same_first_steps)


def _same_first_steps(a: History, b: History) -> bool:
    return all(map(canvas.nearly_equal, a.first_steps.values(), b.first_steps.values()))


def _weights_by_step(history: History) -> dict[int, Tensors]:
    """Return the weights at every early step, and after that at the checkpoints."""
    early, names = history.first_steps, history.checkpoints[0].weights
    by_step = {i: {name: early[name][i] for name in names} for i in range(len(early["loss"]))}
    return by_step | {state.step: state.weights for state in history.checkpoints}


def _mask_huge(values: Array) -> Array:
    return np.where(np.abs(values) < LARGEST_SHOWN, values, np.nan)

"""Training, step by step."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lockstep.reporting.figures.canvas import (
    count_along_x,
    escape_label,
    group_equal,
    legend,
    nearly_equal,
    new_figure,
    scale_to_fit,
)
from lockstep.reporting.style import LARGEST_SHOWN, PALETTE
from lockstep.results.notes import named_parameters
from lockstep.training.history import History
from lockstep.training.trial import Trial
from lockstep_spec import Array, Tensors

MAX_POINTS = 1000


def loss_by_step(trial: Trial, histories: dict[str, History]) -> Figure | None:
    if trial.config.mode == "native":
        return None
    figure, [axes] = new_figure(f"{trial.config.dataset.name}: training loss by step", width=7)
    stride = plot_step_losses(axes, histories)
    axes.set_ylabel(f"mean loss of {stride:,} steps" if stride > 1 else "loss")
    legend(figure)
    return figure


def plot_step_losses(axes: Axes, histories: dict[str, History]) -> int:
    """Return how many steps each point is the mean of."""
    stride = -(-max(len(history.losses) for history in histories.values()) // MAX_POINTS)
    by_impl = {name: _shown(history.losses) for name, history in histories.items()}
    for (names, losses), color in zip(group_equal(by_impl, nearly_equal).items(), cycle(PALETTE)):
        starts = np.arange(0, len(losses), stride)
        ends = np.append(starts[1:], len(losses))
        means = np.add.reduceat(losses, starts) / (ends - starts)
        style = ".-" if len(means) < 30 else "-"
        axes.plot(ends, means, style, color=color, linewidth=1, alpha=0.85, label=names)
    scale_to_fit(axes)
    count_along_x(axes, "step")
    return stride


def batch_and_whole_loss(trial: Trial, histories: dict[str, History]) -> Figure | None:
    """A step lowers its own rows' loss. This shows what that does to the whole set's."""
    plan, seen = trial.plan(), _seen_closely(histories)
    if not seen or plan.steps_per_epoch == 1:
        return None
    figure, panels = new_figure(f"{trial.config.dataset.name}: loss before each step", len(seen), 7)
    own = "the step's own row" if plan.batch_size == 1 else "the step's own batch"
    for axes, (names, history) in zip(panels, seen.items(), strict=True):
        whole = _shown(history.first_steps["loss"][:-1])
        steps = np.arange(1, len(whole) + 1)
        axes.plot(steps, _shown(history.losses[: len(whole)]), ".", ms=3, alpha=0.6, label=own)
        axes.plot(steps, whole, color=PALETTE[1], label="all training rows")
        axes.set(title=names, ylabel=trial.spec.network.loss)
        scale_to_fit(axes)
        count_along_x(axes, "step")
    legend(figure)
    return figure


def parameters_by_step(trial: Trial, histories: dict[str, History]) -> Figure | None:
    if not (seen := _seen_closely(histories)):
        return None
    figure, panels = new_figure(f"{trial.config.dataset.name}: parameters by step", len(seen), 7)
    for axes, (names, history) in zip(panels, seen.items(), strict=True):
        by_step = _weights_by_step(history)
        rows = [named_parameters(trial, weights) for weights in by_step.values()]
        for label, color in zip(rows[0], PALETTE, strict=False):
            values = _shown(np.array([row[label] for row in rows]))
            axes.plot(list(by_step), values, color=color, label=escape_label(label))
        axes.set_title(names)
        count_along_x(axes, "step")
    legend(figure)
    return figure


def _seen_closely(histories: dict[str, History]) -> dict[str, History]:
    seen = {name: history for name, history in histories.items() if history.first_steps}
    return group_equal(
        seen, lambda a, b: all(map(nearly_equal, a.first_steps.values(), b.first_steps.values()))
    )


def _weights_by_step(history: History) -> dict[int, Tensors]:
    """At every early step, and then at the checkpoints."""
    early, names = history.first_steps, history.checkpoints[0].weights
    by_step = {i: {name: early[name][i] for name in names} for i in range(len(early["loss"]))}
    return by_step | {state.step: state.weights for state in history.checkpoints}


def _shown(values: Array) -> Array:
    return np.where(np.abs(values) < LARGEST_SHOWN, values, np.nan)

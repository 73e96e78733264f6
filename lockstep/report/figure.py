"""The figure of a comparison: the loss curves overlaid, and the weight gap by step."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lockstep.comparison import tolerance
from lockstep.comparison.recorded import WeightGaps
from lockstep.comparison.verdict import Verdict
from lockstep.report.style import SMALLEST_GAP, style_of
from lockstep.training.history import History


def draw_comparison(
    file: Path,
    dataset: str,
    histories: dict[str, History],
    gaps: dict[str, WeightGaps],
    verdict: Verdict,
) -> None:
    validated = any("val_loss" in history.curves for history in histories.values())
    # When the second implementation is measured against the first, the reverse adds nothing.
    gaps = {name: found for name, found in list(gaps.items())[1:] if found.by_step}
    count = 1 + validated + bool(gaps)
    figure = Figure(figsize=(max(4.2 * count, 6), 4.1), dpi=120, layout="constrained")
    figure.suptitle(f"{dataset}: {verdict.kind}", fontweight="bold")
    panels = iter(figure.subplots(1, count, squeeze=False)[0])

    if any(h.diverged_at or len(h.curves["epoch"]) < 3 for h in histories.values()):
        _draw_steps(next(panels), histories)
    else:
        _draw_curves(next(panels), histories, "train_loss", "Training loss")
    if validated:
        _draw_curves(next(panels), histories, "val_loss", "Validation loss")
    if gaps:
        _draw_gaps(next(panels), gaps, next(iter(histories.values())), verdict)

    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    figure.legend(
        handles=lines.values(), loc="outside lower center", ncols=6, frameon=False, handlelength=3
    )
    for axes in figure.axes:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
    figure.savefig(file)


def _line(name: str, points: int) -> dict[str, Any]:
    color, width, dashes = style_of(name)
    marker = {"marker": "o", "markersize": 2.2 * width} if points < 3 else {}
    return {"label": name, "color": color, "linewidth": width, "linestyle": dashes, **marker}


def _draw_curves(axes: Axes, histories: dict[str, History], curve: str, title: str) -> None:
    for name, history in histories.items():
        if curve in history.curves:
            values = history.curves[curve]
            axes.plot(history.curves["epoch"], values, **_line(name, len(values)))
    axes.set(title=title, xlabel="epoch")


def _draw_steps(axes: Axes, histories: dict[str, History]) -> None:
    """For a run too short or too wild to be seen by epoch."""
    for name, history in histories.items():
        losses = history.losses
        # Beyond this, working out the axis's limits would overflow.
        shown = np.where(np.abs(losses) < 1e100, losses, np.nan)
        axes.plot(np.arange(1, len(losses) + 1), shown, **_line(name, len(losses)))
    axes.set(title="Training loss", xlabel="step")
    if any(history.diverged_at for history in histories.values()):
        axes.set_yscale("symlog")


def _draw_gaps(axes: Axes, gaps: dict[str, WeightGaps], first: History, verdict: Verdict) -> None:
    for name, found in gaps.items():
        values = np.clip(list(found.by_step.values()), SMALLEST_GAP, 1e100)
        axes.plot(list(found.by_step), values, **_line(name, len(values)))
    steps = [state.step for state in first.checkpoints]
    limits = [tolerance.weight_limit(state.weights) for state in first.checkpoints]
    axes.plot(steps, limits, color="0.6", linewidth=1, label="limit for agree")
    if verdict.fault:
        axes.axvline(verdict.fault.step, color="#cc79a7", label="first wrong step")
    reference = next(iter(gaps.values())).to
    axes.set(title=f"Largest weight gap to {reference}", xlabel="step", yscale="log")

"""What the charts show and how they look, the same in the PNG figures, the report and MLflow."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lockstep.core.devices import gpu_name
from lockstep.core.implementations import implementations
from lockstep.verdict.overall import TrialComparison

LOSS_TITLES = {"train_loss": "Training loss", "val_loss": "Validation loss"}
SMALLEST_GAP = 1e-18  # stands for a gap of exactly 0 on a logarithmic axis
LARGEST_SHOWN = 1e100  # beyond this, computing an axis's limits would overflow

# Okabe and Ito's colours, which colour-blind readers can tell apart, and three more.
BLUE, RED, GREEN, PINK = "#0072b2", "#d55e00", "#009e73", "#cc79a7"
ORANGE, SKY, BLACK, GREY, WINE = "#e69f00", "#56b4e9", "#222222", "#999999", "#882255"
PALETTE = (BLUE, RED, GREEN, PINK, ORANGE, SKY, BLACK, GREY, WINE, "#999933")
VERDICT_COLORS = {"agree": GREEN, "drift": ORANGE, "disagree": RED, "diverged": WINE, "failed": RED}

# The two guide lines of a weight-gap chart.
LIMIT_LABEL, LIMIT_COLOR = "tolerance", GREY
FAULT_LABEL, FAULT_COLOR = "first wrong step", PINK


class Style(NamedTuple):
    color: str
    width: float
    dashes: str


def impl_style(impl: str) -> Style:
    """Return a run's line. Wide lines lie under narrow ones, so identical curves all show."""
    for name, each in implementations().items():
        if impl == name:
            return Style(**each.line)
        if impl == gpu_name(name) and each.cuda_color:
            return Style(**each.line)._replace(color=each.cuda_color)
    return Style(GREEN, 1.8, "dashdot")


def needs_log_axis(curves: Iterable[ArrayLike]) -> bool:
    """Return whether the curves' positive values span more than two orders of magnitude."""
    values = np.concatenate([[], *map(np.asarray, curves)])
    positive = values[values > 0]
    return bool(len(positive) and positive.max() > 100 * positive.min())


def clip_gaps(gaps: Iterable[float]) -> list[float]:
    """Clip weight gaps to the range that a logarithmic axis can show."""
    return [min(max(gap, SMALLEST_GAP), LARGEST_SHOWN) for gap in gaps]


def gap_title(trial: TrialComparison) -> str:
    return f"Largest weight gap to {next(iter(trial.gaps_to_first.values())).to}"

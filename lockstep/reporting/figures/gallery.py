"""Every figure that fits a trial. Each function gives None for a trial that it doesn't fit."""

from collections.abc import Callable
from pathlib import Path

from matplotlib.figure import Figure

from lockstep.reporting.figures import fit, steps, table
from lockstep.training.history import History
from lockstep.training.trial import Trial

OF_DATA: list[Callable[[Trial], Figure | None]] = [
    table.missing_values,
    table.correlations,
    table.classes,
]
OF_RUNS: list[Callable[[Trial, dict[str, History]], Figure | None]] = [
    steps.loss_by_step,
    steps.batch_and_whole_loss,
    steps.parameters_by_step,
    fit.decision_boundary,
    fit.fitted_line,
    fit.confusion_matrix,
    fit.actual_and_predicted,
]


def draw_gallery(folder: Path, trial: Trial, histories: dict[str, History]) -> list[Path]:
    """Save each figure under its function's name."""
    figures = {draw.__name__: draw(trial) for draw in OF_DATA}
    figures |= {draw.__name__: draw(trial, histories) for draw in OF_RUNS}
    files = {folder / f"{name}.png": figure for name, figure in figures.items() if figure}
    for file, figure in files.items():
        figure.savefig(file)
    return list(files)

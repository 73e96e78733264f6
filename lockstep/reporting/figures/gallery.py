"""Drawing every figure that applies to a trial. A function returns None where it doesn't."""

from collections.abc import Callable
from pathlib import Path

from matplotlib.figure import Figure

from lockstep.reporting.figures import dataset, fit, steps
from lockstep.training.history import History
from lockstep.training.trial import Trial

DATA_FIGURES: list[Callable[[Trial], Figure | None]] = [
    dataset.missing_values,
    dataset.correlations,
    dataset.classes,
]
RUN_FIGURES: list[Callable[[Trial, dict[str, History]], Figure | None]] = [
    steps.loss_by_step,
    steps.batch_and_whole_loss,
    steps.parameters_by_step,
    fit.decision_boundary,
    fit.fitted_line,
    fit.confusion_matrix,
    fit.actual_and_predicted,
]


def draw_gallery(folder: Path, trial: Trial, histories: dict[str, History]) -> list[Path]:
    """Save each figure that applies as FUNCTION_NAME.png, and return the files."""
    figures = {draw.__name__: draw(trial) for draw in DATA_FIGURES}
    figures |= {draw.__name__: draw(trial, histories) for draw in RUN_FIGURES}
    files = {folder / f"{name}.png": figure for name, figure in figures.items() if figure}
    for file, figure in files.items():
        figure.savefig(file)
    return list(files)

"""Drawing every figure that applies to a trial. A function returns None where it doesn't."""

from collections.abc import Callable
from io import BytesIO
from pathlib import Path

from matplotlib.figure import Figure

from lockstep.reporting.figures import attention, dataset, fit, images, steps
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
    images.misclassified,
    attention.attention_map,
]

# The jobs of a sweep usually share their data, whose figures are then drawn only once.
_latest_table: dict[str, dict[str, bytes]] = {}


def draw_gallery(folder: Path, trial: Trial, histories: dict[str, History]) -> None:
    """Save each figure that applies as FUNCTION_NAME.png."""
    of_runs = _render({draw.__name__: draw(trial, histories) for draw in RUN_FIGURES})
    for name, image in (data_images(trial) | of_runs).items():
        (folder / f"{name}.png").write_bytes(image)


def data_images(trial: Trial) -> dict[str, bytes]:
    """Return the figures of a trial's data as PNG, by name."""
    config, hashes = trial.config, (trial.data_sha256, trial.data.split_sha256)
    key = repr((hashes, config.dataset, config.split, config.preprocess, trial.data.input_shape))
    if key not in _latest_table:
        _latest_table.clear()
        _latest_table[key] = _render({draw.__name__: draw(trial) for draw in DATA_FIGURES})
    return _latest_table[key]


def _render(figures: dict[str, Figure | None]) -> dict[str, bytes]:
    files = {}
    for name, figure in figures.items():
        if figure:
            figure.savefig(image := BytesIO(), format="png")
            files[name] = image.getvalue()
    return files

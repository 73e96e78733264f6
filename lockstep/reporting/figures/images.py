"""The figure of a network that reads images: those that it got wrong."""

import math

import numpy as np
from matplotlib.figure import Figure

from lockstep.core.evaluation import class_indices, log_probabilities
from lockstep.reporting.figures import canvas
from lockstep.reporting.figures.fit import finite_outputs
from lockstep.training.history import History
from lockstep.training.trial import Trial
from lockstep_spec import Array

COLUMNS, MAX_IMAGES = 8, 24


def misclassified(trial: Trial, histories: dict[str, History]) -> Figure | None:
    """Show the test images that the first run got wrong, with its most confident mistake first."""
    data, classes = trial.data, trial.data.target.classes
    by_impl = canvas.group_equal(finite_outputs(histories, "test_outputs"), canvas.nearly_equal)
    if not (data.input_shape.kind == "image" and classes and by_impl):
        return None
    names, outputs = next(iter(by_impl.items()))
    actual, predicted = class_indices(data.test.y), class_indices(outputs)
    confidence = np.exp(log_probabilities(outputs).max(axis=1))
    wrong = np.flatnonzero(actual != predicted)
    shown = wrong[np.argsort(-confidence[wrong], kind="stable")][:MAX_IMAGES]
    if not len(shown):
        return None

    title = f"{trial.config.dataset.name}: {len(wrong):,} of {len(actual):,} test images are wrong"
    rows = math.ceil(len(shown) / COLUMNS)
    figure, panels = canvas.new_figure(title, min(len(shown), COLUMNS), 1.3, 0.8 + 1.6 * rows, rows)
    caption = f"The actual class, and the prediction of {names}\nwith its probability."
    figure.supxlabel(caption, size="medium")
    for axes in panels:
        axes.set_axis_off()
    pictures = _pictures(data.inverse_transform(data.test.x[shown]))
    for axes, row, picture in zip(panels, shown, pictures, strict=False):
        truth, guess = (canvas.shorten_label(classes[c[row]], 10) for c in (actual, predicted))
        axes.imshow(picture, cmap="gray_r", vmin=0, vmax=1)
        axes.set_title(f"{truth},\nnot {guess} ({confidence[row]:.0%})", size="small")
    return figure


def _pictures(images: Array) -> Array:
    """Scale images to between 0 and 1. Three channels are colours, and any others are averaged."""
    pictures = images if images.shape[-1] == 3 else images.mean(axis=-1)
    return (pictures - pictures.min()) / (np.ptp(pictures) or 1)

"""The figure of a transformer: which words each word of a text attends to."""

import math

import numpy as np
from matplotlib.figure import Figure

from lockstep.models.texts import UNKNOWN_WORD, TextEncoding
from lockstep.reporting.figures import canvas
from lockstep.results.storage.models import trained_member
from lockstep.training.history import History
from lockstep.training.trial import Trial
from lockstep_spec import layers
from lockstep_spec.shapes import PADDING
from scratch_impl.attention import Attention

COLUMNS, MAX_HEADS = 4, 8
READABLE_WORDS, MAX_WORDS = 10, 30


def attention_map(trial: Trial, histories: dict[str, History]) -> Figure | None:
    """Show the weights of the last attention layer's heads, for one test text."""
    nodes, targets = trial.spec.network.nodes_of(layers.Attention), trial.config.targets
    if not (nodes and isinstance(trial.encoding, TextEncoding)):
        return None
    members = {impl: trained_member(trial, run, targets[impl]) for impl, run in histories.items()}
    impl, member = next((item for item in members.items() if item[1]), ("", None))
    if member is None:
        return None

    split = trial.data.test or trial.data.train
    lengths = np.count_nonzero(split.x != PADDING, axis=1)
    tokens = split.x[np.abs(lengths - READABLE_WORDS).argmin()]
    member.outputs(tokens[None])
    layer = member.network.layers[nodes[-1].name]
    assert isinstance(layer, Attention)
    heads = layer.attention[0, :MAX_HEADS, :MAX_WORDS, :MAX_WORDS]  # (heads, queries, keys)
    words = [canvas.shorten_label(word, 14) for word in trial.encoding.decode(tokens)[:MAX_WORDS]]

    title = f"{trial.config.dataset.name}: {nodes[-1].name} of {impl}, on one text"
    columns, rows = min(len(heads), COLUMNS), math.ceil(len(heads) / COLUMNS)
    side = 1.4 + 0.17 * len(words)
    figure, panels = canvas.new_figure(title, columns, side, 0.9 + side * rows, rows)
    caption = f"Each row shows how its word divides its attention.\n{UNKNOWN_WORD} is a rare word."
    figure.supxlabel(caption, size="medium")
    for number, (axes, weights) in enumerate(zip(panels, heads, strict=False)):
        picture = axes.imshow(weights, cmap="Blues", vmin=0, vmax=heads.max())
        axes.set_xticks(range(len(words)), words, size="small", **canvas.SLANTED)
        axes.set_yticks(range(len(words)), words, size="small")
        axes.set_title(f"head {number}")
    for axes in panels[len(heads) :]:
        axes.set_axis_off()
    figure.colorbar(picture, ax=panels, shrink=0.7)
    return figure

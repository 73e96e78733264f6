"""Small networks for images and texts, with each layer's edge cases. One line is one case."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from side_by_side import ADAM

from lockstep.models.texts import TextEncoding
from lockstep.tables.columns.words import normalize_texts
from lockstep_spec import Network, Optimizer, Plan, Schedule, Shape, Spec
from lockstep_spec.layers import (
    GRU,
    LSTM,
    Activation,
    Attention,
    AvgPool,
    BatchNorm,
    Conv2d,
    Dense,
    Dropout,
    Embedding,
    Flatten,
    GlobalAvgPool,
    Last,
    LayerNorm,
    MaxPool,
    Mean,
    Positions,
    Residual,
)

ROWS = 7  # a batch of four, and then a short one
WORDS = ["card", "my", "lost", "i", "where", "is", "unused"]
TEXTS = [
    "I lost my card",
    "",
    "Where is my card? My card!",
    "zebra",
    "card",
    "my zebra is lost",
    "?",
]
ONE_LONG_TEXT = [*TEXTS[:2], "my card " * 150, *TEXTS[3:]]
TANH = Activation("tanh")


@dataclass
class Case:
    """The layers of a network, apart from its last one, which gives three logits."""

    layers: list
    optimizer: Optimizer = field(default=Optimizer("sgd"), kw_only=True)
    penalty: float = field(default=0, kw_only=True)

    def start(self, precision="float64"):
        """Return the spec, three steps, and the initial state."""
        shape, x = self.inputs()
        network = Network(shape, (*self.layers, Dense(3)), "crossentropy")
        spec = Spec(network, self.optimizer, precision, l1=self.penalty, l2=2 * self.penalty)
        schedule = Schedule(2, 4, 0.1, shuffle=False, bias_init="uniform")
        plan = Plan(spec, schedule, x, np.eye(3)[np.arange(ROWS) % 3])
        return spec, plan.steps(0, 3), plan.initial_state()


@dataclass
class Images(Case):
    axes: tuple = (7, 6, 2)

    def inputs(self):
        return Shape("image", self.axes), np.random.default_rng(0).normal(size=(ROWS, *self.axes))


class Ties(Images):
    """Small whole numbers as pixels and weights, so that different windows give equal outputs.

    Which of them wins then shows in the gradients. A learning rate of 0 keeps the numbers whole.
    """

    def start(self):
        spec, steps, state = super().start()
        for name, weight in state.weights.items():
            if name.startswith("conv"):
                weight[...] = np.sign(weight)
        return spec, replace(steps, x=np.sign(steps.x), rates=0 * steps.rates), state


@dataclass
class Texts(Case):
    length: int = 6
    texts: tuple = tuple(TEXTS)

    def inputs(self):
        encoding = TextEncoding("text", WORDS, self.length)
        table = pd.DataFrame({"text": normalize_texts(np.array(self.texts, object))})
        return encoding.shape, encoding.transform(table, slice(None))


POINTWISE, WORD = Conv2d(2, 1), Embedding(6)  # a layer with weights, for the others to pass back to
READERS = [WORD, Positions(), LSTM(4), GRU(6), Attention(2)]
IMAGE_LAYERS = [
    *(Conv2d(3, 4, 2), BatchNorm(), TANH, MaxPool(3, 1), Dropout(0.3)),
    Residual((Conv2d(4, 2, 2, "valid"), LayerNorm()), (AvgPool(), Conv2d(4, 1))),
    Residual((Conv2d(4, 3, 1, 1), TANH)),
    Residual((Flatten(), Dense(4)), (GlobalAvgPool(),)),
]
TEXT_LAYERS = [
    *(WORD, Positions(), Dropout(0.3), Residual((LayerNorm(), Attention(2)))),
    *(Residual((LSTM(4),), (Dense(4), TANH)), GRU(3), Residual((Mean(),), (Last(),))),
]
CLIPPED = replace(ADAM, name="adamw", clip_norm=0.7)

# Keras and JAX take seconds to compile a network, so only these meet them in the default tests.
COMBINED = {
    "every image layer": Images(IMAGE_LAYERS, (13, 11, 3), optimizer=CLIPPED, penalty=0.01),
    "every text layer": Texts(TEXT_LAYERS, optimizer=CLIPPED, penalty=0.01),
    "ties in both kinds of window": Ties([Conv2d(2, 2), MaxPool(3, 1), MaxPool(), Flatten()]),
}
# Only at these sizes do the frameworks take their faster paths.
LARGE = {
    "wide convolutions": Images([Conv2d(16), TANH, Conv2d(17, 2, 1, 1), Flatten()], (11, 10, 1)),
    "texts that are read in groups": Texts(TEXT_LAYERS, 300, ONE_LONG_TEXT, penalty=0.01),
}
CASES = {
    **COMBINED,
    **LARGE,
    "convolution": Images([POINTWISE, Conv2d(3), Flatten()]),
    "an even kernel": Images([POINTWISE, Conv2d(3, 2), Flatten()]),
    "an even kernel with a stride": Images([POINTWISE, Conv2d(3, 4, 2), Flatten()]),
    "an odd kernel with a stride": Images([POINTWISE, Conv2d(3, 3, 2), Flatten()]),
    "a stride longer than the kernel": Images([POINTWISE, Conv2d(3, 2, 3), Flatten()]),
    "no padding, and pixels left over": Images([POINTWISE, Conv2d(3, 3, 2, "valid"), Flatten()]),
    "a padding of 0": Images([POINTWISE, Conv2d(3, 2, 1, 0), Flatten()]),
    "a padding wider than the kernel": Images([POINTWISE, Conv2d(3, 2, 2, 3), Flatten()]),
    "a kernel larger than the image": Images([POINTWISE, Conv2d(3, 5), Flatten()], (2, 3, 1)),
    "an image of one pixel": Images([Conv2d(2), BatchNorm(), MaxPool(1), Flatten()], (1, 1, 3)),
    "max pooling": Images([POINTWISE, MaxPool(), Flatten()]),
    "overlapping max pooling": Images([POINTWISE, MaxPool(3, 2), Flatten()]),
    "max pooling with gaps": Images([POINTWISE, MaxPool(2, 3), Flatten()]),
    "ties in max pooling": Ties([Conv2d(2, 2), MaxPool(), Flatten()]),
    "ties in overlapping max pooling": Ties([Conv2d(2, 2), MaxPool(3, 2), Flatten()]),
    "average pooling": Images([POINTWISE, AvgPool(), Flatten()]),
    "overlapping average pooling": Images([POINTWISE, AvgPool(3, 2), Flatten()]),
    "global average pooling": Images([Conv2d(3), GlobalAvgPool()]),
    "pooling the data itself": Images([MaxPool(2, 1), AvgPool(), Flatten()]),
    "BatchNorm on images": Images([Conv2d(3), BatchNorm(), TANH, Flatten()], optimizer=ADAM),
    "LayerNorm on images": Images([Conv2d(3), LayerNorm(), Flatten()]),
    "dropout on images": Images([Dropout(0.2), Conv2d(3), Dropout(0.5), Flatten()]),
    "a residual block": Images([POINTWISE, Residual((Conv2d(2), TANH)), Flatten()]),
    "a shortcut": Images([POINTWISE, Residual((Conv2d(3, 3, 2),), (Conv2d(3, 1, 2),)), Flatten()]),
    "nested blocks on the data": Images([Residual((Residual((Conv2d(2),)), TANH)), Flatten()]),
    "penalties on kernels": Images([Conv2d(3), BatchNorm(), Flatten()], penalty=0.03),
    "embedding and mean": Texts([WORD, Mean()]),
    "positions and the last token": Texts([WORD, Positions(), Last()]),
    "LSTM": Texts([WORD, LSTM(4), Mean()], optimizer=ADAM),
    "two LSTMs": Texts([WORD, LSTM(4), LSTM(1), Last()]),
    "GRU": Texts([WORD, GRU(4), Mean()], optimizer=ADAM),
    "two GRUs": Texts([WORD, GRU(4), GRU(1), Last()]),
    "attention with one head": Texts([WORD, Attention(1), Mean()]),
    "attention with two heads": Texts([WORD, Attention(2), Last()], optimizer=ADAM),
    "heads of one column": Texts([WORD, Attention(6), Mean()]),
    "dense layers and LayerNorm on tokens": Texts([WORD, Dense(4), LayerNorm(), TANH, Mean()]),
    "dropout on sequences": Texts([WORD, Dropout(0.5), GRU(3), Dropout(0.2), Mean(), Dropout(0.2)]),
    "a sequence of one token": Texts([*READERS, Residual((Mean(),), (Last(),))], length=1),
    "only empty texts": Texts([*READERS, Mean()], texts=("",) * ROWS),
    "only unknown words": Texts([*READERS, Last()], texts=("zebra crossing",) * ROWS),
    "texts without padding": Texts([*READERS, Last()], length=3, texts=TEXTS[:1] * ROWS),
    "penalties and clipping on text": Texts([*READERS, Mean()], optimizer=CLIPPED, penalty=0.03),
}

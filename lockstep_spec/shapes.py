"""The shape of one example, as it enters or leaves a layer. A batch has one more axis in front."""

import math
from dataclasses import dataclass
from typing import Literal

Kind = Literal["vector", "image", "tokens", "sequence"]

PADDING = 0  # the token that fills a text up to its length. Every text starts with another one


@dataclass(frozen=True)
class Shape:
    """What one example is, and the length of each of its axes.

    vector:   (width,)
    image:    (height, width, channels)
    tokens:   (length,), whole numbers below `vocabulary`, with any `PADDING` at the end
    sequence: (length, width), a vector for each token. Those of the padding mean nothing
    """

    kind: Kind
    axes: tuple[int, ...]
    vocabulary: int = 0

    @property
    def features(self) -> int:
        """Return the length of the last axis: the width, or an image's channels."""
        return self.axes[-1]

    @property
    def size(self) -> int:
        return math.prod(self.axes)

    def with_features(self, features: int) -> "Shape":
        return Shape(self.kind, (*self.axes[:-1], features))

    def __str__(self) -> str:
        axes = "x".join(map(str, self.axes))
        return {
            "vector": f"a vector of {axes}",
            "image": f"an image of {axes}",
            "tokens": f"a text of up to {axes} tokens",
            "sequence": f"a sequence of {axes}",
        }[self.kind]


def vector(width: int) -> Shape:
    return Shape("vector", (width,))

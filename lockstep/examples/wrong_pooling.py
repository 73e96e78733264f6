"""A trainer with one layer of its own: a max pooling whose backward pass has a common mistake."""

import numpy as np

from lockstep_spec import Array, layers
from scratch_impl.base import Layer
from scratch_impl.network import BUILDERS
from scratch_impl.trainer import ScratchTrainer


class StudentMaxPool(Layer):
    """Max pooling with a loop over the windows. `x` is (rows, height, width, channels)."""

    def forward(self, x: Array) -> Array:
        size, step = self.spec.size, self.spec.step
        height, width, channels = self.node.output.axes
        output = np.empty((len(x), height, width, channels), x.dtype)
        self.x, self.winners = x, {}
        for i, j in np.ndindex(height, width):
            window = x[:, i * step : i * step + size, j * step : j * step + size]
            cells = window.reshape(len(x), size * size, channels)
            output[:, i, j] = cells.max(axis=1)
            down, right = np.divmod(cells.argmax(axis=1), size)
            self.winners[i, j] = (i * step + down, j * step + right)
        return output

    def backward(self, d_output: Array) -> Array:
        d_x = np.zeros_like(self.x)
        rows, channels = np.ogrid[: len(d_x), : d_x.shape[-1]]
        for (i, j), (down, right) in self.winners.items():
            # This should be +=. A pixel that wins in two windows keeps only the second's share.
            d_x[rows, down, right, channels] = d_output[:, i, j]
        return d_x


class StudentTrainer(ScratchTrainer):
    builders = BUILDERS | {layers.MaxPool: StudentMaxPool}

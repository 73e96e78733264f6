"""Students' mistakes in the layers for images and texts, each in a trainer of its own."""

import math
from contextlib import contextmanager

import numpy as np

from scratch_impl.attention import Attention
from scratch_impl.convolution import AvgPool, Conv2d, Flatten, GlobalAvgPool, MaxPool
from scratch_impl.layers import BatchNorm
from scratch_impl.network import BUILDERS, Residual
from scratch_impl.recurrent import GRU, LSTM
from scratch_impl.sequences import Embedding, Last, Mean, Positions
from scratch_impl.trainer import ScratchTrainer


def in_a_trainer(layer):
    """Turn a subclass of a layer into a trainer that uses it instead of the original."""
    [spec] = (spec for spec, original in BUILDERS.items() if original is _original_of(layer))
    builders = BUILDERS | {spec: layer}
    return type(layer.__name__, (ScratchTrainer,), {"builders": builders})


def _original_of(layer):
    return next(base for base in layer.__mro__ if base in BUILDERS.values())


@contextmanager
def changed(weight, values):
    """Let a correct formula see other values of a weight, which makes it a wrong formula."""
    original = weight.copy()
    weight[...] = values
    yield
    weight[...] = original


def windows(layer, size, stride):
    """Yield the index of each output pixel and of its window, as a student's loop would."""
    for i, j in np.ndindex(layer.node.output.axes[:2]):
        top, left = i * stride, j * stride
        yield np.s_[:, i : i + 1, j : j + 1], np.s_[:, top : top + size, left : left + size]


@in_a_trainer
class FlipsTheKernel(Conv2d):
    def forward(self, x):
        with changed(self.weights["weight"], self.weights["weight"][::-1, ::-1]):
            return super().forward(x)


@in_a_trainer
class FlipsTheKernelGoingBack(Conv2d):
    def backward(self, d_output):
        with changed(self.weights["weight"], self.weights["weight"][::-1, ::-1]):
            return super().backward(d_output)


@in_a_trainer
class AveragesTheKernelsGradient(Conv2d):
    def backward(self, d_output):
        d_x = super().backward(d_output)
        self.gradients["weight"] /= math.prod(d_output.shape[1:3])
        return d_x


@in_a_trainer
class StartsTheMaximumAtZero(MaxPool):
    def forward(self, x):
        return np.maximum(super().forward(x), 0)


class LoopingPool(MaxPool):
    """Max pooling with a loop over the windows. As it stands, it is correct."""

    def forward(self, x):
        self.images = x
        return super().forward(x)

    def backward(self, d_output):
        d_x = np.zeros_like(self.images)
        for pixel, window in windows(self, self.spec.size, self.spec.step):
            self.pass_back(d_x[window], d_output[pixel] * self.winners(self.images[window]))
        return d_x

    def winners(self, window):
        cells = window.reshape(len(window), -1, window.shape[-1])
        is_first = np.arange(cells.shape[1])[:, None] == cells.argmax(axis=1, keepdims=True)
        return is_first.reshape(window.shape)

    def pass_back(self, d_window, share):
        d_window += share


@in_a_trainer
class OverwritesTheWindow(LoopingPool):
    def pass_back(self, d_window, share):
        d_window[...] = share


@in_a_trainer
class LetsEveryTieWin(LoopingPool):
    def winners(self, window):
        return window == window.max(axis=(1, 2), keepdims=True)


@in_a_trainer
class LoopsCorrectly(LoopingPool):
    pass


@in_a_trainer
class DividesByTheSide(AvgPool):
    def forward(self, x):
        return super().forward(x) * self.spec.size


@in_a_trainer
class DoesNotShareOut(AvgPool):
    def backward(self, d_output):
        return super().backward(d_output) * self.spec.size**2


@in_a_trainer
class SumsTheImage(GlobalAvgPool):
    def forward(self, x):
        return x.sum(axis=(1, 2))


@in_a_trainer
class DividesByTheHeightGoingBack(GlobalAvgPool):
    def backward(self, d_output):
        return super().backward(d_output) * self.node.input.axes[1]


@in_a_trainer
class FlattensChannelsFirst(Flatten):
    def forward(self, x):
        return super().forward(np.moveaxis(x, -1, 1))


@in_a_trainer
class UnflattensChannelsFirst(Flatten):
    def backward(self, d_output):
        height, width, channels = self.node.input.axes
        return np.moveaxis(d_output.reshape(-1, channels, height, width), 1, -1)


@in_a_trainer
class NormalisesEachPixel(BatchNorm):
    def forward(self, z):
        super().forward(z)
        return self.normalise(z, z.mean(axis=0), z.var(axis=0))


@in_a_trainer
class CountsImagesAndNotPixels(BatchNorm):
    """Corrects the running variance by n / (n - 1) with the wrong n, which changes no loss."""

    def forward(self, z):
        output, pixels = super().forward(z), z[..., 0].size
        self.running_var += self.momentum * self.variance * (1 / (len(z) - 1) - 1 / (pixels - 1))
        return output


@in_a_trainer
class TakesTheStatisticsAsConstants(BatchNorm):
    def backward(self, d_output):
        super().backward(d_output)
        return d_output * self.weight / self.std


@in_a_trainer
class AveragesTheBranches(Residual):
    def forward(self, x):
        return super().forward(x) / 2


@in_a_trainer
class ForgetsTheShortcutGoingBack(Residual):
    def backward(self, d_output):
        self.shortcut.backward(d_output)
        return self.body.backward(d_output)


@in_a_trainer
class ScalesTheEmbedding(Embedding):
    def forward(self, tokens):
        return super().forward(tokens) * math.sqrt(self.spec.width)


@in_a_trainer
class LosesRepeatedWords(Embedding):
    def backward(self, d_output):
        d_tokens = super().backward(d_output)
        self.gradients["weight"][self.tokens] = d_output
        return d_tokens


@in_a_trainer
class CountsPositionsFromOne(Positions):
    def forward(self, x):
        with changed(self.weights["weight"], np.roll(self.weights["weight"], -1, axis=0)):
            return super().forward(x)


@in_a_trainer
class AveragesOverTheTexts(Positions):
    def backward(self, d_output):
        d_x = super().backward(d_output)
        self.gradients["weight"] /= self.context.texts.count
        return d_x


@in_a_trainer
class AddsOneToTheForgetGate(LSTM):
    def forward(self, x):
        bias = self.weights["bias"]
        with changed(bias, bias + np.repeat([0, 1, 0, 0], self.spec.units)):
            return super().forward(x)


@in_a_trainer
class PassesNothingBackThroughH(LSTM):
    def backward(self, d_output):
        with changed(self.weights["recurrent_weight"], 0):
            return super().backward(d_output)


@in_a_trainer
class ResetsBeforeTheBias(GRU):
    """Adds the recurrent bias outside the reset gate, as the original paper would."""

    def forward(self, x):
        outer, inner = self.weights["input_bias"], self.weights["recurrent_bias"]
        with changed(outer, outer + inner), changed(inner, 0):
            return super().forward(x)


@in_a_trainer
class GivesBothBiasesOneGradient(GRU):
    def backward(self, d_output):
        d_x = super().backward(d_output)
        self.gradients["recurrent_bias"] = self.gradients["input_bias"].copy()
        return d_x


@in_a_trainer
class ScalesByTheWholeWidth(Attention):
    def forward(self, x):
        with changed(self.weights["query"], self.weights["query"] / math.sqrt(self.spec.heads)):
            return super().forward(x)


@in_a_trainer
class AttendsToThePadding(Attention):
    def forward(self, x):
        with changed(self.context.texts.is_token, True):
            return super().forward(x)


@in_a_trainer
class PassesBackOnlyThroughTheValues(Attention):
    def backward(self, d_output):
        with changed(self.weights["query"], 0), changed(self.weights["key"], 0):
            return super().backward(d_output)


@in_a_trainer
class CountsThePadding(Mean):
    def forward(self, x):
        return super().forward(x) * self.context.texts.lengths[:, None] / self.node.input.axes[0]


@in_a_trainer
class CountsThePaddingGoingBack(Mean):
    def backward(self, d_output):
        share = self.context.texts.lengths[:, None] / self.node.input.axes[0]
        return super().backward(d_output * share)


@in_a_trainer
class TakesTheLastPosition(Last):
    def forward(self, x):
        return self.context.texts.pad(x)[:, -1]


@in_a_trainer
class PassesBackToEveryToken(Last):
    def backward(self, d_output):
        return d_output[self.context.texts.rows]

from dataclasses import replace

import torch

from faults import BATCH_SIZE, LATE_STEP, SLIGHTLY
from torch_impl.trainer import TorchTrainer


class TanhSlope(torch.autograd.Function):
    @staticmethod
    def forward(context, z):
        context.a = z.sigmoid()
        return context.a.clone()

    @staticmethod
    def backward(context, d_a):
        return d_a * (1 - context.a**2)


class WrongDerivative(TorchTrainer):
    def __init__(self, spec):
        super().__init__(spec)
        self.network.activation0.forward = TanhSlope.apply


class SummedBias(TorchTrainer):
    def backward(self, x, y):
        loss = super().backward(x, y)
        for name, weight in self.weights.items():
            if "bias" in name:
                weight.grad *= len(x)
        return loss


class StockAdam(TorchTrainer):
    def descend(self, rate):
        eps = 1e-7 / (1 - 0.999 ** (self.t + 1)) ** 0.5
        self.optimizer.settings = replace(self.spec.optimizer, eps=eps)
        super().descend(rate)


class ShortBatch(TorchTrainer):
    def __init__(self, spec):
        super().__init__(spec)
        mean = self.loss
        self.loss = lambda z, y: mean(z, y) * len(z) / BATCH_SIZE


class Late(TorchTrainer):
    def backward(self, x, y):
        loss = super().backward(x, y)
        if self.t + 1 >= LATE_STEP:
            self.weights["dense2.bias"].grad *= SLIGHTLY
        return loss


class OverTheSumOfWeights(TorchTrainer):
    """It also cuts labels down to whole numbers, which is right for exactly 0 and 1."""

    def __init__(self, spec):
        super().__init__(spec)
        over_rows, weights = self.loss, torch.tensor(spec.class_weights, dtype=self.dtype)
        self.loss = lambda z, y: over_rows(z, y) / weights[y.long()].mean()


class NoZeroGrad(TorchTrainer):
    def zero_grad(self):
        pass


class FrozenLayer(TorchTrainer):
    def __init__(self, spec):
        super().__init__(spec)
        self.weights["dense0.weight"].requires_grad = False

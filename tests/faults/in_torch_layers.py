"""Mistakes that people make with PyTorch's layers for images and texts."""

from torch import nn

from torch_impl.network import named_layers
from torch_impl.trainer import TorchTrainer


def with_change(name, change):
    """Return a trainer that calls `change` on the layer with this name."""

    class Trainer(TorchTrainer):
        def __init__(self, spec):
            super().__init__(spec)
            change(dict(named_layers(self.network))[name])

    return Trainer


def setting(**attributes):
    return lambda layer: vars(layer).update(attributes)


def detach_keys_and_values(attention):
    def forward(x, padding):
        memory = x.detach()
        return nn.MultiheadAttention.forward(attention, x, memory, memory, padding)[0]

    attention.forward = forward


StockFlatten = with_change("flatten0", setting(forward=lambda images: images.flatten(1)))
ReflectsAtTheEdge = with_change("conv1", setting(padding_mode="reflect"))
FreezesTheUnknownWord = with_change("embedding0", setting(padding_idx=1))
DetachesKeysAndValues = with_change("attention0", detach_keys_and_values)

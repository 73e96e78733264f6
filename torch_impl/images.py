"""Keep images in the memory format in which the layers ahead are fastest.

A format says where an image's values lie in memory, and doesn't change the order of its axes.
Images arrive with their channels last, which suits every layer in float32. In float64,
convolutions are faster with the channels first, but max pools then take four times as long or more.
"""

from functools import partial
from itertools import pairwise

import torch
from torch import nn

MIN_PIXELS_PER_CHANNEL = 8  # for a convolution to gain more than converting for a pool costs


def choose_memory_formats(model: nn.Module, dtype: torch.dtype) -> None:
    """Let each convolution in float64 convert its input, and its output too if a pool is next."""
    if dtype != torch.float64:
        return
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.MaxPool2d)]
    for layer, following in pairwise([*layers, model]):
        if isinstance(layer, nn.Conv2d):
            before_pool = isinstance(following, nn.MaxPool2d)
            layer.register_forward_pre_hook(partial(_to_channels_first, before_pool))
            if before_pool:
                layer.register_forward_hook(_to_channels_last)


def _to_channels_first(
    before_pool: bool, layer: nn.Module, inputs: tuple[torch.Tensor]
) -> torch.Tensor:
    [images] = inputs
    _, channels, height, width = images.shape
    if before_pool and height * width < MIN_PIXELS_PER_CHANNEL * channels:
        return images
    # `contiguous` would leave an image of one channel as it is.
    return images.to(memory_format=torch.contiguous_format)


def _to_channels_last(layer: nn.Module, inputs: object, output: torch.Tensor) -> torch.Tensor:
    return output.contiguous(memory_format=torch.channels_last)

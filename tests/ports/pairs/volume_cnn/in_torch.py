"""A 3-D CNN with GroupNorm and PReLU, as a named nn.Sequential."""

from collections import OrderedDict

from torch import nn


def build():
    return nn.Sequential(
        OrderedDict(
            conv1=nn.Conv3d(2, 6, 3, padding=1),
            norm=nn.GroupNorm(3, 6),
            act1=nn.PReLU(6),
            pool=nn.MaxPool3d(3, stride=2),
            conv2=nn.Conv3d(6, 8, (1, 3, 3)),
            act2=nn.Tanh(),
            gap=nn.AdaptiveAvgPool3d(1),
            flatten=nn.Flatten(),
            fc=nn.Linear(8, 3),
        )
    )


def inputs(rng):
    return rng.normal(size=(4, 2, 8, 10, 10)).astype("float32")

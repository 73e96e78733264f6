"""A student's own layer may work in place, and an error about its results names it."""

import re

import numpy as np
import pytest
from numpy.testing import assert_equal

from lockstep_spec import Network, Optimizer, Plan, Schedule, Shape, Spec
from lockstep_spec import layers as specs
from scratch_impl.base import Layer
from scratch_impl.convolution import Conv2d
from scratch_impl.network import BUILDERS
from scratch_impl.trainer import ScratchTrainer

RELU = specs.Activation("relu")
LAYERS = (specs.Conv2d(2), specs.Residual((specs.Conv2d(2), RELU)), RELU, specs.Flatten())


def first_step(swapped):
    class Trainer(ScratchTrainer):
        builders = BUILDERS | swapped

    network = Network(Shape("image", (3, 4, 1)), (*LAYERS, specs.Dense(1)), "mse")
    spec, x = Spec(network, Optimizer("sgd")), np.random.default_rng(0).normal(size=(5, 3, 4, 1))
    plan, trainer = Plan(spec, Schedule(1, None, 0.1), x, np.ones((5, 1))), Trainer(spec)
    trainer.load(plan.initial_state())
    return trainer.trace(plan.steps(0, 1))[0]


class ReluInPlace(Layer):
    def forward(self, x):
        x[x < 0] = 0
        self.x = x
        return x

    def backward(self, d_output):
        d_output[self.x <= 0] = 0
        self.x[...] = np.nan
        return d_output


def test_a_layer_that_works_in_place_changes_nothing_around_it():
    ours, theirs = first_step({}), first_step({specs.Activation: ReluInPlace})
    for part in ("outputs", "gradients", "input_gradients"):
        assert_equal(getattr(theirs, part), getattr(ours, part))


class ChannelsFirst(Conv2d):
    def forward(self, x):
        return super().forward(x).transpose(0, 3, 1, 2)


class ReturnsNothing(Conv2d):
    def backward(self, d_output):
        super().backward(d_output)


class ForgetsTheBias(Conv2d):
    def backward(self, d_output):
        d_x = super().backward(d_output)
        del self.gradients["bias"]
        return d_x


@pytest.mark.parametrize(
    ("layer", "start", "end"),
    [
        (ChannelsFirst, "conv0, forward()", "(5, 3, 4, 2), but gives the shape (5, 2, 3, 4)"),
        (ReturnsNothing, "conv1, backward()", "(5, 3, 4, 2), but gives nothing"),
        (ForgetsTheBias, 'conv1, gradients["bias"]', "(2,), but gives nothing"),
    ],
)
def test_a_result_of_the_wrong_shape_names_the_layer(layer, start, end):
    message = f"In {start} of {layer.__name__} should give an array of the shape {end}."
    with pytest.raises(ValueError, match=re.escape(message)):
        first_step({specs.Conv2d: layer})


def test_a_layer_that_the_network_lacks_is_pointed_out(capsys):
    first_step({specs.Activation: ReluInPlace, specs.MaxPool: ReluInPlace})
    [line] = capsys.readouterr().out.splitlines()
    assert line == "This network has no max_pool layer, so your version of it is not compared."

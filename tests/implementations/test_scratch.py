"""Tests of `scratch_impl` against finite differences and against steps worked out by hand."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from lockstep_spec import Batch, Network, Optimizer, Spec, State, Steps
from lockstep_spec import layers as specs
from scratch_impl.activations import ACTIVATIONS, Activation, leaky_relu
from scratch_impl.layers import BatchNorm, LayerNorm
from scratch_impl.network import BUILDERS, ScratchNetwork
from scratch_impl.trainer import ScratchTrainer

TARGETS = {
    "binary_crossentropy": [[0], [1], [1], [0], [1]],
    "crossentropy": np.eye(3)[[0, 2, 1, 2, 0]],
    **dict.fromkeys(["mse", "mae", "huber"], np.linspace(-1, 2, 10).reshape(5, 2)),
}


@pytest.mark.parametrize(
    ("activation", "loss", "layers", "objective"),
    [
        *((activation, "mse", {}, {}) for activation in ACTIVATIONS),
        *(("tanh", loss, {}, {}) for loss in TARGETS),
        ("tanh", "mse", {"norm": "batch"}, {}),
        ("tanh", "mse", {"norm": "layer", "dropout": 0.4}, {"l1": 0.1, "l2": 0.2}),
        ("tanh", "binary_crossentropy", {}, {"class_weights": (0.5, 3)}),
        ("tanh", "crossentropy", {}, {"class_weights": (0.5, 3, 1)}),
    ],
)
def test_gradients_match_finite_differences(activation, loss, layers, objective):
    random, y = np.random.default_rng(0), np.array(TARGETS[loss], float)
    network = Network.dense((3, 4, 4, y.shape[1]), (activation, activation), loss, **layers)
    trainer = ScratchTrainer(Spec(network, Optimizer("sgd"), **objective))
    x = random.normal(size=(5, 3))
    for weight in trainer.weights.values():
        weight[...] = random.normal(size=weight.shape)
    for node in network.nodes_of(specs.Dropout):
        trainer.network.context.masks[node.name] = random.choice([0, 2], (5, 4))
    gradients = trainer.gradients(x, y)[1]

    h = 1e-6
    for name, weight in trainer.weights.items():
        assert gradients[name].shape == weight.shape
        for index in np.ndindex(weight.shape):
            centre, losses = weight[index], []
            for offset in (h, -h):
                weight[index] = centre + offset
                losses.append(trainer.gradients(x, y)[0])
            weight[index] = centre
            slope = (losses[0] - losses[1]) / (2 * h)
            assert gradients[name][index] == pytest.approx(slope, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("stack", [(), (3,)])
@pytest.mark.parametrize("norm", ["none", "batch", "layer"])
def test_returned_gradients_belong_to_the_caller(norm, stack):
    random, network = np.random.default_rng(0), Network.dense((3, 4, 1), ("tanh",), "mse", norm)
    trainer = ScratchTrainer(Spec(network, Optimizer("sgd"), l2=0.1), stack)
    trainer.weight_vector.flat[...] = random.normal(size=trainer.weight_vector.flat.shape)
    x, y = random.normal(size=(*stack, 5, 3)), random.normal(size=(*stack, 5, 1))
    _, kept = trainer.gradients(x, y)
    expected = {name: gradient.copy() for name, gradient in kept.items()}

    trainer.update(kept, 0.1)
    trainer.update(trainer.gradients(x, -y)[1], 0.1)
    assert list(kept) == list(network.weight_shapes)
    assert_equal(kept, expected)


@pytest.mark.parametrize("norm", ["batch", "layer"])
def test_other_builders_can_set_eps_and_the_leaky_slope(norm):
    network = Network.dense((2, 2, 2), ("leaky_relu",), "mse", norm)
    shapes = network.weight_shapes | network.statistic_shapes
    tensors = {name: np.zeros(shape) for name, shape in shapes.items()}
    tensors |= {"dense0.weight": np.eye(2), "dense1.weight": np.eye(2)}
    tensors |= {"norm0.weight": np.ones(2), "norm0.running_var": np.ones(2)}
    builders = BUILDERS | {
        specs.Activation: lambda node, context: Activation(*leaky_relu(0.2)),
        specs.BatchNorm: partial(BatchNorm, eps=3),
        specs.LayerNorm: partial(LayerNorm, eps=3),
    }
    built = ScratchNetwork(network, tensors, builders)
    # The mean is 0 and the variance 1, so the normalisation divides by sqrt(1 + 3).
    assert built.predict(np.array([[1.0, -1.0]])).tolist() == [[0.5, -0.1]]


def test_one_step_worked_by_hand():
    """Check one step of gradient descent against this calculation.

    x = [[1, 2], [3, 0]], y = [1, 2]
    z = x W0 + b0 = [[2, -1], [3, -2.5]] -> a = [[2, 0], [3, 0]] -> output = 2 a + 1 = [5, 7]
    loss = (4^2 + 5^2) / 2 = 20.5, d_output = 2 [4, 5] / 2 = [4, 5]
    d_W1 = [2 * 4 + 3 * 5, 0] = [23, 0], d_b1 = 9, d_z = [[8, 0], [10, 0]]
    d_W0 = [[1 * 8 + 3 * 10, 0], [2 * 8, 0]] = [[38, 0], [16, 0]], d_b0 = [18, 0]
    """
    trainer = ScratchTrainer(Spec(Network.dense((2, 2, 1), ("relu",), "mse"), Optimizer("sgd")))
    before = [[[1, -1], [0.5, -0.25]], [0, 0.5], [[2], [3]], [1]]
    trainer.load(State(0, dict(zip(trainer.weights, map(np.array, before), strict=True)), {}))
    [record] = trainer.trace(Steps.of(Batch(np.array([[1, 2], [3, 0]]), np.array([[1], [2]]), 0.1)))

    assert record.loss == 20.5
    assert record.outputs["dense0"].tolist() == [[2, -1], [3, -2.5]]
    assert {name: gradient.tolist() for name, gradient in record.gradients.items()} == {
        "dense0.weight": [[38, 0], [16, 0]],
        "dense0.bias": [18, 0],
        "dense1.weight": [[23], [0]],
        "dense1.bias": [9],
    }
    after = [[[-2.8, -1], [-1.1, -0.25]], [-1.8, 0.5], [[-0.3], [3]], [0.1]]
    for weight, expected in zip(record.state.weights.values(), after, strict=True):
        assert_allclose(weight, expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("optimizer", "expected"),
    [
        (Optimizer("sgd"), -0.1 * (2 + 4)),
        (Optimizer("momentum", momentum=0.5), -0.1 * (2 + (1 + 4))),
        # The means are 1 and 2.5, the squares 2 and 9, and the bias corrections 0.5 and 0.75.
        (Optimizer("adam", beta1=0.5, beta2=0.5, eps=1), -0.1 * (2 / 3 + 10 / 3 / (12**0.5 + 1))),
        (Optimizer("nesterov", momentum=0.5), -0.1 * ((2 + 1) + (4 + 2.5))),
        (Optimizer("rmsprop", rho=0.75, eps=1), -0.1 * (2 / (1 + 1) + 4 / (4.75**0.5 + 1))),
        # Weight decay undoes a fifth of the first step.
        (
            Optimizer("adamw", beta1=0.5, beta2=0.5, eps=1, weight_decay=2),
            -0.1 * (0.8 * 2 / 3 + 10 / 3 / (12**0.5 + 1)),
        ),
        # The norms of the weight's and the bias's gradients together are 2.83 and 5.66.
        (Optimizer("sgd", clip_norm=3), -0.1 * (2 + 4 * 3 / (32**0.5 + 1e-6))),
    ],
)
def test_two_updates_worked_by_hand(optimizer, expected):
    trainer = ScratchTrainer(Spec(Network.dense((1, 1), (), "mse"), optimizer))
    for gradient in (2.0, 4.0):
        trainer.update({n: np.full_like(w, gradient) for n, w in trainer.weights.items()}, 0.1)
    assert trainer.weights["dense0.bias"][0] == pytest.approx(expected, rel=1e-14)

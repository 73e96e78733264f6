"""Each of `scratch_impl`'s layers for images and texts, against finite differences."""

import numpy as np
import pytest
from layer_cases import CASES, LARGE, Ties

from lockstep_spec import Network, Shape
from lockstep_spec import layers as specs
from scratch_impl.attention import softmax
from scratch_impl.network import BUILDERS, ScratchNetwork

# The differences are taken in extended precision. Where NumPy has none, they keep fewer digits.
TOLERANCE = max(1e-12, 1e7 * float(np.finfo(np.longdouble).eps))
STEP = np.longdouble(2) ** -16
SMOOTH = [name for name, case in CASES.items() if not (isinstance(case, Ties) or name in LARGE)]


class Probe:
    """A network in some precision. Its loss is the sum of its outputs times random factors."""

    def __init__(self, case, dtype):
        spec, steps, state = CASES[case].start()
        batch, rng = next(iter(steps)), np.random.default_rng(0)
        # Noise keeps the scales of the norms from being exactly 1, which would hide a missing one.
        tensors = state.map(lambda tensor: tensor + rng.uniform(0, 0.2, tensor.shape)).astype(dtype)
        self.weights = tensors.weights
        self.network = ScratchNetwork(spec.network, tensors.weights | tensors.statistics)
        self.network.context.masks = batch.masks
        self.x = batch.x if batch.x.dtype.kind == "i" else batch.x.astype(dtype)
        self.factors = rng.normal(size=batch.y.shape)

    def loss(self):
        return (self.network.forward(self.x) * self.factors).sum()

    def loss_with_weight_moved(self, name, change):
        weight, before = self.weights[name], self.weights[name].copy()
        weight += change
        loss, weight[...] = self.loss(), before
        return loss

    def loss_with_input_moved(self, name, change):
        layer = self.network.layers[name]
        layer.forward = lambda x: type(layer).forward(layer, x + change)
        loss = self.loss()
        del layer.forward
        return loss


def assert_is_the_derivative(derivative, loss_when_moved, name):
    """Compare slopes along random directions, in which a mistake in any entry would show."""
    for direction in np.random.default_rng(1).normal(size=(2, *derivative.shape)):
        changes = (n * STEP * direction for n in (1, 2, 3))
        a, b, c = (loss_when_moved(name, d) - loss_when_moved(name, -d) for d in changes)
        slope = float((45 * a - 9 * b + c) / (60 * STEP))  # its error is of the order STEP^6
        assert np.vdot(derivative, direction) == pytest.approx(slope, TOLERANCE, TOLERANCE), name


@pytest.mark.parametrize("case", SMOOTH)
def test_every_derivative_matches_finite_differences(case):
    ordinary, precise = Probe(case, np.float64), Probe(case, np.longdouble)
    network = ordinary.network
    ordinary.loss()
    gradients = network.backward(ordinary.factors)
    assert {name: g.shape for name, g in gradients.items()} == network.spec.weight_shapes
    for name, gradient in gradients.items():
        assert_is_the_derivative(gradient, precise.loss_with_weight_moved, name)
    for node in network.spec.nodes:
        if node != network.spec.tree[0]:
            derivative = network.context.input_gradients[node.name]
            assert_is_the_derivative(derivative, precise.loss_with_input_moved, node.name)


def test_the_cases_have_every_layer():
    used = {type(node.spec) for case in SMOOTH for node in CASES[case].start()[0].network.nodes}
    assert used == set(BUILDERS)


@pytest.mark.parametrize(
    ("pool", "image", "expected"),
    [
        (specs.MaxPool(), [[5, 5, 0, 7], [5, 5, 7, 7]], [[1, 0, 0, 2], [0, 0, 0, 0]]),
        (specs.MaxPool(2, 1), [[0, 5, 5], [5, 5, 5]], [[0, 1 + 2, 0], [0, 0, 0]]),
    ],
)
def test_a_tie_goes_to_the_first_cell_in_reading_order(pool, image, expected):
    x = np.array(image, float)[None, ..., None]
    layers = (specs.Activation("linear"), pool, specs.Flatten())
    network = ScratchNetwork(Network(Shape("image", x.shape[1:]), layers, "mse"), {})
    network.forward(x)
    network.backward(np.array([[1.0, 2.0]]))
    assert network.latest_input_gradients()["pool0"].squeeze().tolist() == expected


def test_attention_scores_in_the_thousands_do_not_overflow():
    scores = np.array([[2000, 2000, 0, -np.inf], [-2000, -2000, -4000, -np.inf]])
    assert softmax(scores).tolist() == [[0.5, 0.5, 0, 0]] * 2

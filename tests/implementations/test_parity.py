"""The trainers side by side, on every layer, loss and optimizer, and on edge cases."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from numpy.testing import assert_equal
from side_by_side import (
    ADAM,
    assert_same_results,
    assert_stays_float32,
    assert_train_and_trace_give_the_same_bits,
    pairs,
)

from lockstep.training.history import StackIndex
from lockstep_spec import Network, Optimizer, Plan, Schedule, Spec
from lockstep_spec.network import CLASS_LOSSES
from scratch_impl.activations import ACTIVATIONS

ALL_ACTIVATIONS = tuple(ACTIVATIONS)


@dataclass
class Case:
    activations: tuple = ("tanh",)
    loss: str = "mse"
    optimizer: Optimizer = field(default_factory=lambda: Optimizer("sgd"))
    layers: dict = field(default_factory=dict)
    objective: dict = field(default_factory=dict)
    classes: tuple = (0, 1, 2, 1) * 3  # of each row
    batch_size: int = 4
    input_scale: float = 1
    init: str = "glorot"

    def start(self):
        """Return the spec, six steps at a falling learning rate, and the initial state."""
        x = np.random.default_rng(0).normal(size=(len(self.classes), 3)) * self.input_scale
        y = np.eye(3)[list(self.classes)][:, : 3 if self.loss == "crossentropy" else 1]
        sizes = (3, *(3 for _ in self.activations), y.shape[1])
        network = Network.dense(sizes, self.activations, self.loss, **self.layers)
        spec = Spec(network, self.optimizer, **self.objective)
        plan = Plan(spec, Schedule(6, self.batch_size, 0.1, shuffle=False, init=self.init), x, y)
        steps = replace(plan.steps(0, 6), rates=np.linspace(0.1, 0.01, 6))
        return spec, steps, plan.initial_state()


CASES = {
    "every activation": Case(ALL_ACTIVATIONS),
    "momentum": Case(optimizer=Optimizer("momentum", momentum=0.7)),
    "Nesterov, MAE": Case(loss="mae", optimizer=Optimizer("nesterov", momentum=0.7)),
    "a momentum of 0": Case(optimizer=Optimizer("nesterov", momentum=0.0)),
    "RMSprop, Huber": Case(
        ("linear",), "huber", Optimizer("rmsprop", rho=0.7, eps=0.1), input_scale=3
    ),
    "AdamW, LayerNorm": Case(
        optimizer=replace(ADAM, name="adamw", weight_decay=0.3), layers={"norm": "layer"}
    ),
    "everything at once": Case(
        ("gelu", "leaky_relu"),
        "binary_crossentropy",
        replace(ADAM, clip_norm=0.7),
        layers={"norm": "batch", "dropout": 0.3},
        objective={"l1": 0.03, "l2": 0.07, "class_weights": (0.7, 1.3)},
    ),
    "a last batch of one row with BatchNorm": Case(layers={"norm": "batch"}, batch_size=11),
    "a last batch of one row with LayerNorm": Case(layers={"norm": "layer"}, batch_size=11),
    "a short, weighted batch": Case(
        loss="binary_crossentropy",
        layers={"dropout": 0.3},
        objective={"class_weights": (0.7, 1.3)},
        batch_size=7,
    ),
    "a batch larger than the data": Case(layers={"norm": "batch"}, batch_size=1000),
    "a class missing from each batch": Case(
        loss="crossentropy",
        objective={"class_weights": (0.7, 1.3, 9)},
        classes=(0, 0, 0, 0, 1, 0, 1, 1, 2, 2, 2, 1),
    ),
    "ReLU at exactly 0": Case(("relu",), input_scale=0),
    "the others at exactly 0": Case(
        ("leaky_relu", "elu", "silu", "gelu", "softplus"), input_scale=0
    ),
    "MAE and L1 at exactly 0": Case(loss="mae", objective={"l1": 0.1}, init="zeros"),
    "logits of exactly 0": Case(loss="binary_crossentropy", init="zeros"),
    "logits in the thousands": Case(("linear",), "binary_crossentropy", ADAM, input_scale=2000),
    "several logits in the thousands": Case(("linear",), "crossentropy", ADAM, input_scale=2000),
}
# JAX takes half a second to compile a case, so it meets only these in the default tests.
WITH_JAX = [
    *("everything at once", "every activation", "Nesterov, MAE", "RMSprop, Huber"),
    *("AdamW, LayerNorm", "a class missing from each batch", "the others at exactly 0"),
    *("MAE and L1 at exactly 0", "a last batch of one row with BatchNorm"),
]
SMOOTH = ["elu", "silu", "gelu", "softplus"]
REPLAYED = ["everything at once", "a short, weighted batch"]


@pytest.mark.parametrize(("case", "framework"), pairs(CASES, keras=CASES, jax=WITH_JAX))
def test_every_number_of_every_step_is_the_same(workers, case, framework):
    assert_same_results(workers, *CASES[case].start(), [framework])


@pytest.mark.parametrize(("case", "impl"), pairs(CASES, scratch=CASES, jax=WITH_JAX[:1]))
def test_every_number_of_every_step_is_the_same_in_a_stack(workers, case, impl):
    assert_same_results(workers, *CASES[case].start(), [impl], StackIndex(1, 3))


@pytest.mark.parametrize(("activation", "framework"), pairs(SMOOTH, keras=SMOOTH, jax=[]))
def test_smooth_activations_far_from_0(workers, activation, framework):
    spec, steps, state = Case((activation,)).start()
    state.weights["dense0.weight"][...] = np.eye(3)
    state.weights["dense1.weight"][...] = 1e-3
    z = np.outer([5, 20.1, 25, 35, 45, 1000] * 4, [1, -1, 0.5])
    steps = replace(steps, x=z, rates=0 * steps.rates)
    records = assert_same_results(workers, spec, steps, state, [framework])
    assert_equal(records[0].outputs["dense0"], z[:4])


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_gelu_far_below_0_puts_the_next_layer_exactly_at_its_kink(workers, framework):
    spec, steps, state = Case(("gelu", "leaky_relu")).start()
    state.weights["dense0.bias"][...] = -15
    first = assert_same_results(workers, spec, steps, state, [framework])[0]
    assert not first.outputs["dense1"].any()


@pytest.mark.parametrize(("loss", "framework"), pairs(CLASS_LOSSES, keras=CLASS_LOSSES, jax=[]))
def test_logits_of_plus_and_minus_1000(workers, loss, framework):
    spec, steps, state = Case((), loss, classes=(0, 0, 1, 1) * 3).start()
    state.weights["dense0.weight"][...] = 0
    state.weights["dense0.weight"][0, 0] = 1000
    x = np.ones((24, 3)) * np.array([1, -1] * 12)[:, None]
    first = assert_same_results(workers, spec, replace(steps, x=x), state, [framework])[0]
    assert first.outputs["dense0"][:, 0].tolist() == [1000, -1000] * 2
    assert first.loss == pytest.approx(500, abs=1)  # two of the four rows are wrong by 1000


@pytest.mark.parametrize(("case", "framework"), pairs(REPLAYED, keras=REPLAYED, jax=REPLAYED[:1]))
def test_train_and_trace_give_the_same_bits(workers, case, framework):
    assert_train_and_trace_give_the_same_bits(workers, *CASES[case].start(), [framework])


def test_float32_stays_float32(workers):
    spec, steps, state = Case(
        ALL_ACTIVATIONS, "huber", ADAM, {"norm": "batch"}, {"l1": 0.1}
    ).start()
    spec = replace(spec, precision="float32", optimizer=replace(ADAM, clip_norm=0.1))
    steps = replace(steps, x=steps.x.astype("float32"), y=steps.y.astype("float32"))
    assert_stays_float32(workers, spec, steps, state.astype("float32"), ["keras", "torch", "jax"])

"""JAX's native loop, and the export of what it trains.

tests/implementations/test_jax_native.py runs these tests in a process of their own.
"""

from dataclasses import dataclass, replace

import formulas
import jax
import numpy as np
import optax
import pytest
from flax import linen as nn
from formulas import GRADIENTS, RATE, START
from numpy.testing import assert_allclose
from probing import same

from jax_impl import export, native
from jax_impl.network import BUILDERS
from lockstep.core.implementations import implementations
from lockstep.models.member import EnsembleMember, ModelMetadata
from lockstep_spec import Network, Optimizer, Plan, Schedule, Shape, Spec, State
from lockstep_spec import layers as specs
from lockstep_spec.export import LayerConstants
from lockstep_spec.shapes import vector
from scratch_impl.trainer import ScratchTrainer

jax.config.update("jax_disable_most_optimizations", True)  # compiling takes most of the time

CONSTANTS = LayerConstants(**implementations()["jax"].constants)
RANDOM, ROWS = np.random.default_rng(0), 8
Y = np.eye(3)[RANDOM.integers(3, size=ROWS)]
INPUTS = {
    "vector": (vector(3), RANDOM.normal(size=(ROWS, 3))),
    "image": (Shape("image", (6, 5, 2)), RANDOM.normal(size=(ROWS, 6, 5, 2))),
    "text": (Shape("tokens", (5,), 9), np.tril(RANDOM.integers(1, 9, (ROWS, 5)))),
}
GELU, LEAKY_RELU = specs.Activation("gelu"), specs.Activation("leaky_relu")
LAYERS = {
    "vector": (specs.Dense(3), specs.BatchNorm(), GELU, specs.Dropout(0.2), specs.LayerNorm()),
    "image": (
        specs.Conv2d(3),
        specs.MaxPool(stride=1),
        specs.Residual(
            (specs.Conv2d(4, 2, 2), specs.BatchNorm(), LEAKY_RELU), (specs.Conv2d(4, 1, 2),)
        ),
        specs.AvgPool(stride=1),
        specs.Residual((specs.Flatten(), specs.Dense(4)), (specs.GlobalAvgPool(),)),
    ),
    "text": (
        specs.Embedding(4),
        specs.Positions(),
        specs.Residual((specs.LayerNorm(), specs.Residual((specs.Attention(2),)))),
        specs.Residual((specs.GRU(3), specs.Mean()), (specs.LSTM(3), specs.Last())),
    ),
}


@dataclass(frozen=True)
class RMSNorm(specs.LayerSpec):
    prefix = "rms"

    def parameters(self, shape):
        return {"scale": specs.Parameter((shape.features,), "ones")}


def spec_for(kind, *layers, **settings):
    network = Network(INPUTS[kind][0], (*layers, specs.Dense(3)), "crossentropy")
    return Spec(network, Optimizer("sgd", clip_norm=settings.pop("clip_norm", None)), **settings)


def train(spec, x, schedule):
    """Return the loss, the weights and the outputs after each epoch."""
    epochs = []

    def after_epoch(loss, fitted):
        epochs.append((loss, fitted.weights(), fitted.outputs(x)))

    native.fit(spec, schedule, x, Y.astype(spec.precision), after_epoch)
    return epochs


def exported(spec, weights, folder):
    file, module = folder / "net.msgpack", {"__name__": __name__}
    exec(export.save(str(file), spec, weights, CONSTANTS).source, module)
    model = module["load"](file)
    return jax.jit(lambda x: model(x))


@pytest.mark.parametrize("kind", LAYERS)
def test_the_saved_model_and_its_export_predict_what_jax_did(kind, tmp_path):
    spec, x = spec_for(kind, *LAYERS[kind]), INPUTS[kind][1]
    [(_, weights, outputs)] = train(spec, x, Schedule(epochs=1, batch_size=4, rate=0.1))
    member = EnsembleMember("seed0", ModelMetadata(None, None, None, spec, CONSTANTS), weights)
    assert_allclose(member.outputs(x), outputs, 0, 1e-12)
    assert_allclose(exported(spec, weights, tmp_path)(x), nn.softmax(outputs), 0, 1e-12)


def test_a_second_step_with_penalties_clipping_and_a_schedule_is_that_of_scratch():
    settings = {"l1": 0.01, "l2": 0.1, "class_weights": (1, 3, 2), "clip_norm": 0.5}
    spec, x = spec_for("text", specs.Embedding(3), specs.Mean(), **settings), INPUTS["text"][1]
    schedule = Schedule(epochs=2, batch_size=None, rate=0.1, decay="step", step_epochs=1)
    (_, first, _), (loss, second, _) = train(spec, x, schedule)
    trainer = ScratchTrainer(spec)
    trainer.load(State(1, first, {}))
    same([loss], trainer.train(Plan(spec, schedule, x, Y).steps(1, 2)))
    for name, expected in trainer.weights.items():  # PyTorch's clipping adds 1e-6 to the norm
        assert_allclose(second[name], expected, atol=1e-7, err_msg=name)


def test_float32_stays_float32_and_each_step_has_its_own_dropout():
    spec = spec_for("vector", specs.Dropout(0.5), precision="float32")
    x = INPUTS["vector"][1].astype("float32")
    schedule = Schedule(epochs=2, batch_size=None, rate=1e-30, shuffle=False, decay="cosine")
    (first, weights, outputs), (second, _, _) = train(spec, x, schedule)
    assert {array.dtype.name for array in (outputs, *weights.values())} == {"float32"}
    assert first != second
    assert train(spec, x, replace(schedule, epochs=1))[0][0] == first


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (
            Optimizer("nesterov"),
            formulas.momentum(0.9, [RATE] * 6, rate_inside=True, nesterov=True),
        ),
        (Optimizer("rmsprop"), formulas.rmsprop(0.9, under_root=1e-8)),
        (Optimizer("rmsprop", rho=0.5, eps=0.1), formulas.rmsprop(0.5, under_root=0.1)),
        (Optimizer("adamw"), formulas.adam(after=1e-8, decoupled=1e-4)),
        (Optimizer("adamw", weight_decay=0.5), formulas.adam(after=1e-8, decoupled=0.5)),
    ],
)
def test_optax_has_its_own_defaults_unless_the_config_changes_them(settings, expected):
    optimizer = native.build_optimizer(settings, RATE)
    weight, state = START, optimizer.init(START)
    for gradient in GRADIENTS:
        change, state = optimizer.update(gradient, state, weight)
        weight = optax.apply_updates(weight, change)
    same(weight, expected)


def test_one_builder_serves_native_mode_and_export(monkeypatch, tmp_path):
    monkeypatch.setitem(BUILDERS, RMSNorm, lambda node, _: nn.RMSNorm(0.5, name=node.name))
    spec, x = spec_for("vector", RMSNorm()), INPUTS["vector"][1]
    [(_, weights, outputs)] = train(spec, x, Schedule(epochs=1, batch_size=None, rate=0.1))
    assert_allclose(exported(spec, weights, tmp_path)(x), nn.softmax(outputs), 0, 1e-12)

    monkeypatch.setitem(BUILDERS, RMSNorm, lambda *_: lambda x: x)
    with pytest.raises(ValueError, match="rms0 can't be written as source that needs only Flax"):
        exported(spec, weights, tmp_path)

"""Checks of keras_impl's own machinery, run in one process by test_keras_layers.py."""

import json
import re
import tempfile
import zipfile
from dataclasses import dataclass

import keras_impl  # noqa: F401  (it selects Keras' backend)

# isort: split
import keras
import numpy as np
import pytest
from probing import run, same

from keras_impl import convolutions, export, native
from keras_impl.groups import group_by_length
from keras_impl.layouts import to_tensors
from keras_impl.network import BUILDERS, Network
from keras_impl.trainer import KerasTrainer
from lockstep.models.member import EnsembleMember, ModelMetadata
from lockstep_spec import Network as Tree
from lockstep_spec import Optimizer, Plan, Schedule, Shape, Spec
from lockstep_spec import layers as specs
from lockstep_spec.export import LayerConstants
from lockstep_spec.shapes import vector
from scratch_impl.trainer import ScratchTrainer

TEXT = Shape("tokens", (40,), vocabulary=9)


def plan_for(shape, *layers, rows=24):
    """One step on all the rows. Of the texts, the second is long and the others are short."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, *shape.axes))
    if shape.kind == "tokens":
        lengths = [1, shape.size, *random.integers(1, 6, rows - 2)]
        x = random.integers(1, shape.vocabulary, x.shape) * (np.arange(shape.size) < np.c_[lengths])
    spec = Spec(Tree(shape, (*layers, specs.Dense(2)), "mse"), Optimizer("momentum"))
    schedule = Schedule(epochs=1, batch_size=None, rate=0.1, bias_init="normal")
    return Plan(spec, schedule, x, random.normal(size=(rows, 2)))


def loaded(trainer_class, plan):
    trainer = trainer_class(plan.spec)
    trainer.load(plan.initial_state())
    return trainer


def matches_scratch(plan):
    """Take the step twice, so that anything left over from the first would show."""
    ours, scratch = loaded(KerasTrainer, plan), loaded(ScratchTrainer, plan)
    for _ in range(2):
        same(ours.train(plan.steps(0, 1)), scratch.train(plan.steps(0, 1)))
    for name, weight in scratch.state().weights.items():
        same(ours.state().weights[name], weight)
    same(ours.outputs(plan.x), scratch.outputs(plan.x))
    return ours


def probe_groups_hold_each_text_once_and_whole():
    lengths = np.array([3] * 20 + [61] + [20] * 10)
    tokens = (np.arange(62) < np.c_[lengths]).astype(int)

    def groups(tokens, precision="float64"):
        return [(rows.tolist(), length) for rows, length in group_by_length(tokens, precision)]

    assert groups(tokens) == [([*range(20)], 3), ([*range(21, 31)], 20), ([20], 61)]
    rounded = [([*range(20)], 4), ([*range(21, 29)], 20), ([29, 30, 20], 62)]
    assert groups(tokens, "float32") == rounded
    assert groups(tokens[18:23]) == [([0, 1, 3, 4, 2], 61)]
    assert groups(tokens[:0]) == []


def probe_texts_in_groups_and_the_scale_of_attention():
    """1 / sqrt(3) is not a float32, so this fails if Keras stops reading the private scale."""
    body = specs.Embedding(6), specs.Dropout(0.3), specs.Attention(2), specs.Mean()
    plan = plan_for(TEXT, *body, specs.Dropout(0.3))
    assert len(group_by_length(plan.x, "float64")) > 1
    assert matches_scratch(plan).outputs(plan.x[:0]).shape == (0, 2)


def probe_compiled_convolutions():
    """The first layer reads the data and gets an extra filter. The second is padded by a layer."""
    layers = specs.Conv2d(16, 2), specs.Conv2d(17, 3, padding=1), specs.GlobalAvgPool()
    trainer = matches_scratch(plan_for(Shape("image", (10, 10, 1)), *layers, rows=2))
    first, second = trainer.network.layers["conv0"], trainer.network.layers["conv1"].layers[-1]
    for layer in (first, second):
        was_compiled = "call" in vars(layer) and layer.call.experimental_get_tracing_count() > 0
        assert was_compiled == convolutions.xla_has_library()


def probe_native_layers_and_their_export():
    """With the same weights, the native model and its export predict as scratch does."""
    block = specs.Residual((specs.Attention(1), specs.Dropout(0.5)))
    body = specs.Embedding(4), specs.Positions(), block, specs.GRU(3), specs.LSTM(2), specs.Last()
    plan = plan_for(Shape("tokens", (6,), vocabulary=9), *body)
    network = Network(plan.spec, native.NATIVE_BUILDERS)
    random = np.random.default_rng(0)
    arrays = [random.normal(size=weight.variable.shape) for weight in network.weights]
    for weight, values in zip(network.weights, arrays, strict=True):
        weight.variable.assign(values)
    weights = to_tensors(network.weights, arrays)

    scratch = loaded(ScratchTrainer, plan)
    for name, weight in scratch.weights.items():
        weight[...] = weights[name]
    same(network.model()(plan.x), scratch.outputs(plan.x))
    with tempfile.TemporaryDirectory() as folder:
        names, _ = export.save(file := f"{folder}/net.keras", plan.spec, weights, LayerConstants())
        config = json.loads(zipfile.ZipFile(file).read("config.json"))
        same(keras.saving.load_model(file)(plan.x), scratch.outputs(plan.x))
    modules = set(re.findall(r'"module": "(\w+)', json.dumps(config)))
    assert modules == {"keras"}
    assert names == [node.name for node in plan.spec.network.nodes if node.name != "dropout0"]


def probe_an_export_with_the_constants_of_flax():
    plan = plan_for(vector(4), specs.LayerNorm(), specs.Activation("gelu"), specs.BatchNorm())
    state, constants = plan.initial_state(), LayerConstants(layer_norm_eps=1e-6, gelu="tanh")
    weights = state.weights | state.statistics
    member = EnsembleMember("", ModelMetadata(None, None, None, plan.spec, constants), weights)
    with tempfile.TemporaryDirectory() as folder:
        export.save(file := f"{folder}/net.keras", plan.spec, weights, constants)
        outputs = keras.saving.load_model(file)(plan.x).numpy()
    assert outputs == pytest.approx(member.outputs(plan.x), abs=1e-7)  # Keras rounds a constant


@dataclass(frozen=True)
class GroupNorm(specs.LayerSpec):
    type = "group_norm"

    def parameters(self, shape):
        return specs.LayerNorm().parameters(shape)


def probe_a_new_layer_takes_one_builder():
    plan = plan_for(vector(4), GroupNorm())
    with pytest.raises(ValueError, match="no builder for group_norm0, a GroupNorm layer"):
        KerasTrainer(plan.spec)

    BUILDERS[GroupNorm] = lambda node: keras.layers.PReLU()
    with pytest.raises(ValueError, match=r"alpha, of shape \(4,\), is none of the tensors"):
        KerasTrainer(plan.spec)

    # With one group, it is LayerNorm.
    BUILDERS[GroupNorm] = lambda node: keras.layers.GroupNormalization(1, epsilon=1e-5)
    ours = loaded(KerasTrainer, plan)
    scratch = loaded(ScratchTrainer, plan_for(vector(4), specs.LayerNorm()))
    same(ours.train(plan.steps(0, 1)), scratch.train(plan.steps(0, 1)))
    same(ours.state().weights["group_norm0.weight"], scratch.state().weights["norm0.weight"])


if __name__ == "__main__":
    run(globals(), lambda: None, barred="torch")

"""What is particular to PyTorch: groups of texts, added layers, and exported source.

tests/implementations/test_torch_layers.py runs these tests in a process of their own.
"""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from lockstep.models.member import EnsembleMember, ModelMetadata
from lockstep_spec import Network, Optimizer, Plan, Schedule, Shape, Spec
from lockstep_spec import layers as specs
from lockstep_spec.export import LayerConstants
from scratch_impl.trainer import ScratchTrainer
from torch_impl import export, native, texts
from torch_impl.network import BUILDERS
from torch_impl.trainer import TorchTrainer

torch.set_num_threads(1)

RANDOM = np.random.default_rng(0)
LENGTH, ROWS = 40, 64
REAL = np.arange(LENGTH) < RANDOM.choice([1, 2, 3, 15, 39], (ROWS, 1))
TOKENS, Y = RANDOM.integers(1, 9, REAL.shape) * REAL, np.eye(3)[RANDOM.integers(3, size=ROWS)]
SCHEDULE = Schedule(epochs=1, batch_size=None, rate=0.1)


@dataclass(frozen=True)
class Gain(specs.LayerSpec):
    """It has a weight for each position, so it fails on a text that was cut."""

    prefix = "gain"

    def parameters(self, shape):
        return {"factors": specs.Parameter(shape.axes, "weights", penalised=True)}


class TorchGain(nn.Module):
    def __init__(self, *axes):
        super().__init__()
        self.factors = nn.Parameter(torch.rand(axes))

    def forward(self, x):
        return x * self.factors

    def extra_repr(self):
        return ", ".join(map(str, self.factors.shape))


class GainWithoutArguments(TorchGain):
    def extra_repr(self):
        return ""


def plan_for(*layers, **settings):
    layers = (specs.Embedding(4), *layers, specs.Dense(3))
    network = Network(Shape("tokens", (LENGTH,), 9), layers, "crossentropy")
    return Plan(Spec(network, Optimizer("sgd"), **settings), SCHEDULE, TOKENS, Y)


def first_step(trainer_class, plan):
    trainer = trainer_class(plan.spec)
    trainer.load(plan.initial_state())
    return trainer.trace(plan.steps(0, 1))[0]


def after_native_training(plan):
    found = []
    native.fit(plan.spec, SCHEDULE, TOKENS, Y, lambda loss, fitted: found.append(fitted))
    return found[-1]


def assert_the_export_predicts_alike(plan, fitted, folder):
    file, module = folder / "net.pt", {}
    exec(export.save(str(file), plan.spec, fitted.weights(), LayerConstants()).source, module)
    expected = torch.tensor(fitted.outputs(TOKENS)).softmax(dim=1)
    assert_allclose(module["load"](file)(torch.tensor(TOKENS)).detach(), expected, 0, 1e-12)


def test_texts_that_are_read_in_groups_give_the_step_of_the_whole_batch():
    lengths = REAL.sum(axis=1)
    assert len(texts._split(np.argsort(-lengths), lengths)) > 2
    dropout = specs.Dropout(0.3)
    plan = plan_for(
        specs.Positions(),
        specs.Residual((specs.Attention(2), dropout), (specs.GRU(4),)),
        specs.Residual((specs.Mean(), dropout), (specs.LSTM(4), specs.Last())),
        specs.BatchNorm(),
    )
    found, expected = first_step(TorchTrainer, plan), first_step(ScratchTrainer, plan)
    real = plan.steps(0, 1).x != 0
    for kind in ("outputs", "input_gradients"):
        assert getattr(found, kind).keys() == getattr(expected, kind).keys()
        for name, array in getattr(expected, kind).items():
            where = real if array.ndim == 3 else slice(None)
            assert_allclose(getattr(found, kind)[name][where], array[where], 0, 1e-12, err_msg=name)

    trainer = TorchTrainer(plan.spec)
    assert isinstance(trainer.network, texts.GroupedTextModel)
    trainer.load(plan.initial_state())
    assert trainer.train(plan.steps(0, 1)).tolist() == [found.loss]
    for name, weight in trainer.state().weights.items():
        assert_array_equal(weight, found.state.weights[name])
        assert_allclose(weight, expected.state.weights[name], 0, 1e-12)


def test_a_layer_without_a_builder_is_named():
    with pytest.raises(NotImplementedError, match=r"no builder for gain0.*Gain to BUILDERS"):
        TorchTrainer(plan_for(Gain(), specs.Mean()).spec)


def test_one_builder_serves_training_native_mode_and_export(monkeypatch, tmp_path):
    monkeypatch.setitem(BUILDERS, Gain, lambda node: TorchGain(*node.input.axes))
    plan = plan_for(Gain(), specs.Mean(), l2=0.5)
    record, factors = first_step(TorchTrainer, plan), plan.initial_state().weights["gain0.factors"]
    assert_array_equal(record.outputs["gain0"], record.outputs["embedding0"] * factors)
    # No text reaches the last position, so only the penalty has a gradient there.
    assert_allclose(record.gradients["gain0.factors"][-1], factors[-1])
    assert_the_export_predicts_alike(plan, after_native_training(plan), tmp_path)


def test_a_layer_that_its_source_would_not_rebuild_is_not_exported(monkeypatch, tmp_path):
    monkeypatch.setitem(BUILDERS, Gain, lambda node: GainWithoutArguments(*node.input.axes))
    plan = plan_for(Gain(), specs.Mean())
    with pytest.raises(ValueError, match="`extra_repr` must give its arguments"):
        assert_the_export_predicts_alike(plan, after_native_training(plan), tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_export_with_the_constants_of_flax(tmp_path):
    plan = plan_for(specs.LayerNorm(), specs.Activation("gelu"), specs.Mean(), specs.BatchNorm())
    state, constants = plan.initial_state(), LayerConstants(layer_norm_eps=1e-6, gelu="tanh")
    weights, module = state.weights | state.statistics, {}
    exec(
        export.save(file := str(tmp_path / "net.pt"), plan.spec, weights, constants).source, module
    )
    member = EnsembleMember("", ModelMetadata(None, None, None, plan.spec, constants), weights)
    expected = torch.tensor(member.outputs(TOKENS)).softmax(dim=1)
    assert_allclose(module["load"](file)(torch.tensor(TOKENS)).detach(), expected, 0, 1e-12)


def test_the_two_biases_of_a_native_lstm_are_added_up(tmp_path):
    plan = plan_for(specs.LSTM(3), specs.Last())
    assert_the_export_predicts_alike(plan, after_native_training(plan), tmp_path)

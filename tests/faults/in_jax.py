"""Mistakes in JAX. The trainer itself has no arithmetic, so each is in a class of steps."""

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn

from faults import LATE_STEP, SLIGHTLY
from jax_impl.step import Step
from jax_impl.trainer import JaxTrainer
from lockstep_spec import layers as specs


def trainer(step_class):
    return type(step_class.__name__, (JaxTrainer,), {"step_class": step_class})


def with_builder(spec_type, builder):
    return trainer(type("Planted", (Step,), {"overrides": {spec_type: builder}}))


def with_rule(rule):
    class Planted(Step):
        def __init__(self, spec):
            super().__init__(spec)
            self.rule = optax.chain(rule)

    return trainer(Planted)


@jax.custom_jvp
def sigmoid_with_tanh_slope(z):
    return nn.sigmoid(z)


sigmoid_with_tanh_slope.defjvps(lambda d_z, a, z: d_z * (1 - a**2))


class Scaled(Step):
    """Multiplies each gradient by `factor(name, state, inputs)`."""

    def gradients(self, state, inputs, watch):
        result = super().gradients(state, inputs, watch)
        gradients = self.packing.split(result.gradient)
        scaled = {name: g * self.factor(name, state, inputs) for name, g in gradients.items()}
        return result._replace(gradient=self.packing.join(scaled))


@trainer
class SummedBias(Scaled):
    def factor(self, name, state, inputs):
        return inputs.size if "bias" in name else 1


@trainer
class Late(Scaled):
    def factor(self, name, state, inputs):
        return jnp.where(state.step + 1 >= LATE_STEP, SLIGHTLY, 1) if name == "dense2.bias" else 1


@trainer
class ShortBatch(Step):
    def loss(self, weights, z, inputs, real_rows):
        return super().loss(weights, z, inputs, real_rows) * inputs.size / len(z)


WrongDerivative = with_builder(specs.Activation, lambda *_: sigmoid_with_tanh_slope)
StockAdam = with_rule(optax.scale_by_adam(eps=1e-7))  # Keras' default
StockRMSprop = with_rule(optax.scale_by_rms(0.99))  # eps goes under the root
StockGelu = with_builder(specs.Activation, lambda *_: nn.gelu)
StockLayerNorm = with_builder(specs.LayerNorm, lambda node, _: nn.LayerNorm(name=node.name))
StockBatchNorm = with_builder(  # its running variance is biased
    specs.BatchNorm,
    lambda node, context: nn.BatchNorm(not context.training, momentum=0.9, name=node.name),
)

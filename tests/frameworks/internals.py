"""Check the private or undocumented parts of Keras, XLA and PyTorch that Lockstep relies on.

tests/implementations/test_frameworks.py runs each function in a process of its own.
"""

import os
import sys

import formulas
from formulas import GRADIENTS, RATE, START, STEADY
from probing import same

from lockstep_spec import Optimizer


def keras_moments():
    """`moment_variable` finds each moment of each weight, whatever the weight is called."""
    from keras_impl.network import use_precision  # noqa: I001  (it selects Keras' backend)
    from keras_impl.optimizers import build_optimizer, moment_variable
    import keras

    use_precision("float64")
    gradients = GRADIENTS[:2]
    for name, expected in {
        "momentum": {"velocity": gradients},
        "rmsprop": {"square": 0.01 * gradients**2},
        "adam": {"mean": 0.1 * gradients, "square": 0.001 * gradients**2},
    }.items():
        weights = [keras.Variable(START, name=label) for label in ("velocity", "momentum")]
        optimizer = build_optimizer(Optimizer(name))
        optimizer.apply([keras.ops.array(gradient) for gradient in gradients], weights)
        for moment, values in expected.items():
            same([moment_variable(optimizer, moment, weight).numpy() for weight in weights], values)


def xla_flags():
    """XLA, which aborts on an unknown flag, accepts Lockstep's. The user's flags come last."""
    os.environ["XLA_FLAGS"] = users = "--xla_cpu_enable_fast_math=false"
    import keras_impl  # noqa: I001  (it sets the flags)
    import tensorflow as tf

    assert os.environ["XLA_FLAGS"].split() == [*keras_impl.XLA_FLAGS, users]
    same(tf.function(tf.square, jit_compile=True)(START), START**2)


def torch_update_rules():
    """The functions behind `torch.optim` take the arguments that Lockstep gives them."""
    import torch

    from torch_impl.optimizers import FunctionalOptimizer

    for name, expected in {
        "sgd": START - RATE * GRADIENTS.sum(axis=0),
        "momentum": formulas.momentum(0.9, STEADY, rate_inside=False),
        "nesterov": formulas.momentum(0.9, STEADY, rate_inside=False, nesterov=True),
        "rmsprop": formulas.rmsprop(0.99, after_root=1e-8),
        "adam": formulas.adam(after=1e-8),
        "adamw": formulas.adam(after=1e-8, decoupled=0.01),
    }.items():
        optimizer = FunctionalOptimizer(Optimizer(name), weight := torch.tensor(START))
        for gradient in GRADIENTS:
            optimizer.step(torch.tensor(gradient), RATE)
        same(weight, expected)


def torch_lazy_import():
    """Importing `torch_impl.native` pays for the import that a first optimizer sets off."""
    import torch

    from torch_impl.native import build_optimizer

    imported = set(sys.modules)
    build_optimizer(Optimizer("adam"), [torch.zeros(1)])
    assert set(sys.modules) == imported


if __name__ == "__main__":
    globals()[sys.argv[1]]()

"""Keras and PyTorch files, from a few lines each."""


def in_keras(layers, optimizer="SGD(0.1)", loss="'mse'"):
    return f"""
import keras
from keras.layers import *
from keras.losses import *
from keras.optimizers import *

def build():
    model = keras.Sequential([keras.Input((4,)), {layers}])
    model.compile({optimizer}, {loss})
    return model
"""


def in_torch(layers, optimizer="SGD(P, 0.1)", loss="MSELoss()", step=""):
    step = step and f"def step(module, optimizer, loss_fn, x, y):\n    {step}"
    return f"""
import torch
from torch.nn import *
from torch.optim import *

class Function(Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function

def build():
    module = Sequential({layers})
    P = module.parameters()
    return module, {optimizer}, {loss}

{step}
"""


def usual_step(loss="loss_fn(module(x), y)", before="optimizer.zero_grad()", between="None"):
    return f"{before}; ({loss}).backward(); {between}; optimizer.step()"


LINE, BINARY = "Linear(4, 5), Tanh(), Linear(5, 1)", "Linear(4, 5), ReLU(), Linear(5, 1)"
CLASSES = "Linear(4, 5), ReLU(), Linear(5, 3)"
NORMED = "Linear(4, 5), BatchNorm1d(5), ReLU(), Dropout(), Linear(5, 1)"
DENSE = "Dense(5, 'tanh'), Dense(1)"

# For a file alone: a pattern for each finding, and no more.
ALONE = {
    "functional dropout": (
        in_torch("Linear(4, 5), Function(functional.dropout), Linear(5, 1)"),
        ["Dropout is left in training"],
    ),
    "no eval": (
        in_torch(NORMED) + "def predict(module, x): return module(x)",
        ["BatchNorm is left in training", "Dropout is left in training"],
    ),
    "declared backward": (
        in_torch("Linear(5, 1), Linear(4, 5)").replace(
            "    P =", "    module.forward = lambda x: module[0](module[1](x))\n    P ="
        ),
        [],
    ),
    "any layer": (
        in_torch("Linear(4, 4), Mish(), Function(lambda x: x + x.relu()), PReLU(), Linear(4, 1)"),
        [],
    ),
    "softmax twice": (
        in_keras("Dense(3, 'softmax'), Softmax()", loss="'categorical_crossentropy'"),
        ["softmax is applied twice"],
    ),
    "noise": (in_keras(f"GaussianNoise(1.0), {DENSE}"), []),
    "Keras' defaults": (
        in_keras("Dense(5), LayerNormalization(), LeakyReLU(), Dense(1)"),
        ["eps is Keras' default", "slope is 0.3"],
    ),
    "training=True": (
        in_keras("Dense(5), Always(0.5), Dense(1)")
        + "class Always(Dropout):\n    def __call__(s, x, training=None):\n"
        + "        return super().__call__(x, training=True)",
        ["Dropout is left in training"],
    ),
}

RESIDUAL = """
class Residual(Wrapper):
    def call(self, x):
        return x + self.layer(x)
"""
EVERY = ("sigmoid", "tanh", "elu", "silu", "gelu", "softplus")
# For a model and its port: a pattern for each difference, and no more.
PORTS = {
    "every activation": (
        in_keras(
            ", ".join(f"Dense(4, '{name}')" for name in EVERY) + ", Dense(2)",
            "SGD(0.1, 0.9, True)",
            "Huber()",
        ),
        in_torch(
            "*[m for a in (Sigmoid, Tanh, ELU, SiLU, GELU, Softplus) "
            "for m in (Linear(4, 4), a())], Linear(4, 2)",
            "SGD(P, 0.1, 0.9, nesterov=True)",
            "HuberLoss()",
        ),
        [],
    ),
    "layers": (
        in_keras(
            "Dense(5), LayerNormalization(), LeakyReLU(), Dropout(0.3), Dense(3, 'softmax')",
            loss="'sparse_categorical_crossentropy'",
        ),
        in_torch(
            "Linear(4, 5), LayerNorm(5), LeakyReLU(), Dropout(), Linear(5, 3)",
            loss="CrossEntropyLoss()",
        ),
        ["use Dropout.0.3", "use negative_slope=0.3", "use eps=0.001"],
    ),
    "a width, and then an activation": (
        in_keras("Dense(5), BatchNormalization(-1, 0.9, 1e-5), ReLU(), Dense(2), Dense(1)"),
        in_torch("Linear(4, 6), BatchNorm1d(6), Tanh(), Linear(6, 2), Linear(2, 1)"),
        ["use a dense layer from 4 to 5 units", "use relu", "biased"],
    ),
    "the order of a norm and an activation": (
        in_keras("Dense(5, 'relu'), LayerNormalization(epsilon=1e-5), Dense(1, use_bias=False)"),
        in_torch("Linear(4, 5), LayerNorm(5), ReLU(), Linear(5, 1)"),
        ["The order differs: a.py applies relu before", "bias=False"],
    ),
    "a pool that changes the next layer's size": (
        in_keras("Dense(14), Reshape((7, 2)), MaxPool1D(2, padding='same'), Flatten(), Dense(1)"),
        in_torch(
            "Linear(4, 14), Unflatten(1, (7, 2)), Function(lambda x: x.mT), MaxPool1d(2), "
            "Flatten(), Linear(6, 1)"
        ),
        ["ceil_mode=True"],
    ),
    "logits between 0 and 1": (
        in_keras(
            "Dense(2), Lambda(lambda x: x[:, :1] / 99 + 0.5), Activation('sigmoid')",
            loss="BinaryCrossentropy()",
        ),
        in_torch(
            "Linear(4, 2), Function(lambda x: x[:, :1] / 99 + 0.5)", loss="BCEWithLogitsLoss()"
        ),
        [],
    ),
    "logits far below 0": (
        in_keras(
            "Dense(1), Lambda(lambda x: x - 9), Activation('sigmoid')", loss="BinaryCrossentropy()"
        ),
        in_torch("Linear(4, 1), Function(lambda x: x - 9)", loss="BCEWithLogitsLoss()"),
        [],
    ),
    "a missing activation that two branches start from": (
        in_keras("Dense(4, 'tanh'), Residual(Dense(4)), Dense(1)") + RESIDUAL,
        in_torch(
            "Linear(4, 4), Function(lambda x: x + module[3](x)), Linear(4, 1), Linear(4, 4)"
        ).replace(
            "    P =", "    module.forward = lambda x: module[2](module[1](module[0](x)))\n    P ="
        ),
        ["add tanh"],
    ),
    "Keras' upsampling, which is two repeats": (
        in_keras("Dense(12), Reshape((2, 2, 3)), UpSampling2D(), Conv2D(1, 3), Flatten()"),
        in_torch(
            "Linear(4, 12), Unflatten(1, (2, 2, 3)), Function(lambda x: x.movedim(3, 1)), "
            "Upsample(scale_factor=2, mode='bilinear'), Conv2d(3, 1, 3), Flatten()"
        ),
        ["a.py applies nearest resizing by 2 here"],
    ),
    "a frozen bias of zeros": (
        in_keras("Dense(1, use_bias=False)"),
        in_torch("Linear(4, 1)").replace(
            "    P =", "    module[0].bias.requires_grad_(False).zero_()\n    P ="
        ),
        [],
    ),
    "a view that is changed in place": (
        in_keras("Dense(4), Lambda(lambda x: x * [2.0, 2, 1, 1]), Dense(1)"),
        in_torch("Linear(4, 4), Function(lambda x: (x[:, :2].mul_(2), x)[1]), Linear(4, 1)"),
        [],
    ),
}

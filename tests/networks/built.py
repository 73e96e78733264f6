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

# For a file alone: its verdict, and what one of its findings or of its unchecked parts says.
ALONE = {
    "softmax twice": (
        in_torch(f"{CLASSES}, Softmax(1)", "Adam(P)", "CrossEntropyLoss()"),
        "bug",
        "softmax is applied twice",
    ),
    "sigmoid twice": (
        in_torch(f"{BINARY}, Sigmoid()", loss="BCEWithLogitsLoss()"),
        "bug",
        "sigmoid is applied twice",
    ),
    "no zero_grad": (in_torch(LINE, "Adam(P)", step=usual_step(before="None")), "bug", "zero_grad"),
    "broadcast": (
        in_torch(LINE, step=usual_step("loss_fn(module(x), y[:, 0])")),
        "bug",
        "broadcast",
    ),
    "functional dropout": (
        in_torch("Linear(4, 5), Function(functional.dropout), Linear(5, 1)"),
        "bug",
        "Dropout is left in training",
    ),
    "no eval": (
        in_torch(NORMED) + "def predict(module, x): return module(x)",
        "bug",
        "BatchNorm is left in training",
    ),
    "no train": (
        in_torch(NORMED, step=usual_step(before="module.eval().zero_grad()")),
        "bug",
        "Dropout is left in evaluation",
    ),
    "no logarithm": (
        in_torch(f"{CLASSES}, Softmax(1)", loss="NLLLoss()"),
        "bug",
        "for their logarithms",
    ),
    "log_softmax": (
        in_torch(f"{CLASSES}, LogSoftmax(1)", loss="NLLLoss()"),
        "convention",
        "float32",
    ),
    "class weights": (
        in_torch(CLASSES, loss="CrossEntropyLoss(torch.tensor([1.0, 2, 5]))"),
        "convention",
        "sum of its rows' weights",
    ),
    "summed": (
        in_torch(LINE, loss="MSELoss(reduction='sum')"),
        "convention",
        "summed over the rows",
    ),
    "no step": (in_torch(LINE, step="loss_fn(module(x), y).backward()"), "bug", "Nothing is ever"),
    "clipped and decayed": (
        in_torch(
            LINE,
            "SGD(P, 0.1, weight_decay=0.01)",
            step=usual_step(between="utils.clip_grad_norm_(module.parameters(), 1)"),
        ),
        "convention",
        "clipped to a norm of 1",
    ),
    "declared backward": (
        in_torch("Linear(5, 1), Linear(4, 5)").replace(
            "    P =", "    module.forward = lambda x: module[0](module[1](x))\n    P ="
        ),
        "convention",
        "float32",
    ),
    "Mish": (in_torch("Linear(4, 5), Mish(), Linear(5, 1)"), "not checked", "Mish 1"),
    "skip": (
        in_torch("Linear(4, 4), Function(lambda x: x + x.relu()), Linear(4, 1)"),
        "not checked",
        "Function 1",
    ),
    "PReLU": (in_torch("Linear(4, 5), PReLU(), Linear(5, 1)"), "not checked", "PReLU 1"),
    "Adagrad": (in_torch(LINE, "Adagrad(P)"), "not checked", "the optimizer Adagrad"),
    "noise": (in_keras(f"GaussianNoise(1.0), {DENSE}"), "not checked", "GaussianNoise"),
    "logits": (
        in_keras(DENSE, loss="'binary_crossentropy'"),
        "bug",
        "takes logits for probabilities",
    ),
    "schedule": (
        in_keras(DENSE, "SGD(schedules.CosineDecay(0.1, 5), 0.9)"),
        "convention",
        "inside the velocity",
    ),
    "float64": (
        in_keras(DENSE.replace(")", ", dtype='float64')"), "Adam()"),
        "convention",
        "before the bias",
    ),
    "RMSprop": (in_keras(DENSE, "RMSprop()"), "convention", "inside the root"),
    "training=True": (
        in_keras("Dense(5), Always(0.5), Dense(1)")
        + "class Always(Dropout):\n    def __call__(s, x, training=None):\n"
        + "        return super().__call__(x, training=True)",
        "bug",
        "Dropout is left in training",
    ),
}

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
    "structure": (
        in_keras(
            "Dense(5, 'relu'), BatchNormalization(0 - 1, 0.9, 1e-5), Dense(1, use_bias=False)",
            loss="'mae'",
        ),
        in_torch("Linear(4, 6), BatchNorm1d(6), Tanh(), Linear(6, 1)"),
        [
            "use 4-5-1",
            "use mae",
            "use relu",
            "order .* .activation, norm. in a.py",
            "bias=False",
            "biased",
        ],
    ),
    "RMSprop": (
        in_keras(DENSE, "RMSprop()"),
        in_torch(LINE, "RMSprop(P)"),
        ["use lr=0.001", "use alpha=0.9", "use eps=1e-07", "inside the root"],
    ),
    "decay": (
        in_keras(DENSE, "AdamW(epsilon=1e-8)"),
        in_torch(LINE, "Adam(P, weight_decay=0.004)"),
        ["before the bias correction", r"AdamW\(weight_decay=0.004"],
    ),
    "penalty and clipping, ported": (
        in_keras(
            "Dense(5, 'tanh', kernel_regularizer='l2'), Dense(1, kernel_regularizer='l2')",
            "SGD(0.1, global_clipnorm=2)",
        ),
        in_torch(
            LINE,
            step=usual_step(
                "loss_fn(module(x), y) + 0.01 * sum((module[i].weight**2).sum() for i in (0, 2))",
                between="utils.clip_grad_norm_(module.parameters(), 2)",
            ),
        ),
        [],
    ),
    "clipping": (
        in_keras(DENSE, "SGD(0.1, clipnorm=5)"),
        in_torch(LINE),
        [r"clip_grad_norm_\(p, 5\)"],
    ),
}

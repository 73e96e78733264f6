"""Small Flax files that are written in less usual ways, each beside a model in PyTorch."""

from typing import NamedTuple

FLAX = """
import jax, jax.numpy as jnp, numpy as np, optax
from flax import linen as nn, nnx
"""
TORCH = """
import numpy as np, torch
from torch import nn
from torch.nn import functional as F
"""


class Port(NamedTuple):
    in_torch: str
    in_flax: str
    findings: tuple[str, ...] = ()  # a pattern for each


def in_torch(layers, forward, inputs, optimizer=None):
    training = f", torch.optim.{optimizer}, nn.MSELoss()" if optimizer else ""
    return f"""{TORCH}
class Net(nn.ModuleList):
    def forward(m, x, *others): return {forward}
def build():
    m = Net([{layers}]); P = m.parameters()
    return m{training}
def inputs(rng): return {inputs}
"""


def in_linen(forward, optimizer=None, ahead=""):
    training = f", {optimizer}, optax.squared_error" if optimizer else ""
    return f"""{FLAX}{ahead}
class Net(nn.Module):
    @nn.compact
    def __call__(self, x, n=None, *, train): return {forward}
def build(): return Net(){training}
"""


def in_nnx(layers, forward):
    return f"""{FLAX}
class Net(nnx.Module):
    def __init__(self, rngs):
        self.layers = nnx.List([{layers.replace("@", "rngs=rngs")}])
    def __call__(self, x):
        m = self.layers
        return {forward}
def build(): return Net(nnx.Rngs(0))
"""


def dense(torch_optimizer, flax_optimizer, *findings):
    return Port(
        in_torch("nn.Linear(4, 3)", "m[0](x)", ROWS, torch_optimizer),
        in_linen("nn.Dense(3)(x)", flax_optimizer),
        findings,
    )


def with_key(key):
    """A Linen step whose dropout gets this key. It also splits the key that its state holds."""
    return Port(
        in_torch("nn.Linear(4, 3)", "F.dropout(m[0](x), 0.3, m.training)", ROWS, "SGD(P, 0.1)"),
        in_linen("nn.Dropout(0.3)(nn.Dense(3)(x), not train)") + KEYED_STEP.replace("KEY", key),
    )


KEYED_STEP = """
from flax.training.train_state import TrainState
class State(TrainState):
    key: jax.Array
def build():
    variables = Net().init(key := jax.random.key(0), jnp.ones((1, 4)), train=False)
    state = State.create(apply_fn=Net().apply, tx=optax.sgd(0.1), key=key, **variables)
    return state, optax.squared_error
def step(state, loss_fn, x, y):
    def loss(params):
        outputs = state.apply_fn({"params": params}, x, train=True, rngs={"dropout": KEY})
        return loss_fn(outputs, y).mean()
    state = state.apply_gradients(grads=jax.grad(loss)(state.params))
    return state.replace(key=jax.random.split(state.key)[0])
"""
ROWS, SERIES = "rng.normal(size=(7, 4))", "rng.normal(size=(7, 5, 4))"
IMAGES = "rng.normal(size=(5, 2, 7, 7))"
PACKED = "nn.utils.rnn.pack_padded_sequence(x, others[0], True, False)"
BOTH_WAYS = "nn.Bidirectional(nn.RNN(nn.LSTMCell(3)), nn.RNN(nn.LSTMCell(3)), return_carry=True)"
UNUSUAL_FLAX = {
    "nnx_gru_lacks_a_bias": Port(
        in_torch("nn.GRU(4, 3, batch_first=True)", "m[0](x)[0]", SERIES),
        in_nnx("nnx.RNN(nnx.GRUCell(4, 3, @))", "m[0](x)"),
        ("NNX's GRUCell never has one", "two biases"),
    ),
    "both_ways_with_lengths": Port(
        in_torch(
            "nn.LSTM(4, 3, bidirectional=True)",
            f"torch.cat([*m[0]({PACKED})[1][0]], 1)",
            f"{SERIES}, np.array([5, 2, 3, 4, 5, 1, 3])",
        ),
        in_linen(f"jnp.concatenate([h for _, h in {BOTH_WAYS}(x, seq_lengths=n)[0]], 1)"),
        ("two biases",),
    ),
    "time_major_simple_cell": Port(
        in_torch("nn.RNN(4, 3, nonlinearity='relu', batch_first=True)", "m[0](x)[1][0]", SERIES),
        in_nnx(
            "nnx.RNN(nnx.SimpleCell(4, 3, activation_fn=nnx.relu, @), time_major=True)",
            "m[0](x.swapaxes(0, 1))[-1]",
        ),
        ("two biases",),
    ),
    "one_example_under_vmap": Port(
        in_torch("nn.Conv2d(2, 3, 3), nn.Linear(75, 2)", "m[1](m[0](x).relu().flatten(1))", IMAGES),
        in_nnx(
            "nnx.Conv(2, 3, (3, 3), padding='VALID', @), nnx.Linear(75, 2, @)",
            "jax.vmap(lambda x: m[1](nnx.relu(m[0](x)).ravel()))(x)",
        ),
    ),
    "transposed_with_same_padding": Port(
        in_torch(
            "nn.ConvTranspose2d(2, 3, 4, 2, 1), nn.ConvTranspose2d(3, 2, 3, 2)",
            "m[1](m[0](x).tanh())[..., :-1, :-1]",
            IMAGES,
        ),
        in_linen(
            "nn.ConvTranspose(2, (3, 3), (2, 2))"
            "(nn.tanh(nn.ConvTranspose(3, (4, 4), (2, 2), transpose_kernel=True)(x)))"
        ),
    ),
    "circular_groups_and_instance_norm": Port(
        in_torch(
            "nn.Conv2d(2, 4, 3, 1, 2, 2, 2, padding_mode='circular'), "
            "nn.InstanceNorm2d(4, affine=True)",
            "m[1](m[0](x).tanh())",
            IMAGES,
        ),
        in_linen(
            "nn.InstanceNorm()(nn.tanh(nn.Conv("
            "4, (3, 3), padding='CIRCULAR', kernel_dilation=2, feature_group_count=2)(x)))"
        ),
        ("use epsilon=1e-05",),
    ),
    "norm_across_devices_and_remat": Port(
        in_torch(
            "nn.Linear(4, 3), nn.BatchNorm1d(3, momentum=0.01)",
            "F.dropout(m[1](m[0](x)), 0.3, m.training)",
            ROWS,
        ),
        in_linen(
            "nn.Dropout(0.3, deterministic=not train)"
            "(nn.BatchNorm(not train, axis_name='batch')(nn.remat(nn.Dense)(3)(x)))"
        ),
        ("biased",),
    ),
    "stacked_norms": Port(
        in_torch("nn.BatchNorm1d(4), nn.BatchNorm1d(4)", "m[1](m[0](x).exp()).exp()", ROWS),
        in_nnx(
            "nnx.vmap(lambda rngs: nnx.BatchNorm(4, @))(rngs.fork(split=2))",
            "nnx.scan(lambda x, norm: (jnp.exp(norm(x)), None))(x, m[0])[0]",
        ),
        ("use momentum=0.9", "biased"),
    ),
    "attention_dropout_is_broadcast": Port(
        in_torch("nn.MultiheadAttention(4, 2, 0.2, batch_first=True)", "m[0](x, x, x)[0]", SERIES),
        in_linen("nn.MultiHeadAttention(2, dropout_rate=0.2, deterministic=not train)(x)"),
        ("use broadcast_dropout=False",),
    ),
    "bare_parameters_with_partitioning": Port(
        in_torch("nn.Linear(4, 3)", "m[0](x).sigmoid()", ROWS),
        in_linen(
            "nn.sigmoid(x @ self.param('w', init, (4, 3)) + self.param('b', nn.ones, (3,)))",
            ahead="init = nn.with_partitioning(nn.initializers.ones, (None, 'model'))",
        ),
    ),
    "mode_by_another_name": Port(
        in_torch("nn.Linear(4, 3)", "F.dropout(m[0](x), 0.3, m.training)", ROWS),
        in_linen("nn.Dropout(0.3)(nn.Dense(3)(x), train)").replace("train", "is_eval"),
    ),
    "key_by_step": with_key("jax.random.fold_in(jax.random.PRNGKey(0), state.step)"),
    "key_in_the_state": with_key("state.key"),
    "key_from_numpy": with_key("jax.random.key(np.random.randint(2**31))"),
    "adam": dense("Adam(P, 0.01)", "optax.adam(0.01)"),
    "adadelta": dense("Adadelta(P)", "optax.adadelta(1.0)"),
    "adamw": dense("AdamW(P, 0.01)", "optax.adamw(0.01)", r"adamw\(weight_decay=0.01\)"),
    "rmsprop": dense("RMSprop(P)", "optax.rmsprop(0.01)", "decay=0.99", "eps_in_sqrt=False"),
    "rmsprop_aligned": dense(
        "RMSprop(P, momentum=0.5, centered=True)",
        "optax.rmsprop(0.01, 0.99, eps_in_sqrt=False, centered=True, momentum=0.5)",
    ),
    "adagrad": dense(
        "Adagrad(P, eps=1e-7)",
        "optax.adagrad(0.01)",
        "initial_accumulator_value=0",
        "inside the root",
    ),
    "adamax_by_its_updates": dense("Adamax(P)", "optax.adamax(0.002)"),
}

"""A probe for each JAX cell of docs/frameworks.md, run by test_frameworks.py."""

import os

import formulas
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen, nnx
from formulas import (
    CLASSES,
    FALLING,
    GRADIENTS,
    LARGE,
    LOGITS,
    ONE_HOT,
    RATE,
    START,
    STEADY,
    X,
    Y,
)
from probing import run, same

# Compiling takes most of the probes' time.
os.environ["XLA_FLAGS"] = "--xla_cpu_use_fusion_emitters=false"
jax.config.update("jax_disable_most_optimizations", True)

DOUBLE = {"param_dtype": jnp.float64}
ONES = {"kernel_init": nnx.initializers.ones}  # random weights take longer to compile
KEY = jax.random.key(0)


def prepare():
    jax.config.update("jax_enable_x64", True)


def trained(optimizer):
    weight, state, update = START, optimizer.init(START), jax.jit(optimizer.update)
    for gradient in GRADIENTS:
        change, state = update(gradient, state, weight)
        weight = optax.apply_updates(weight, change)
    return weight


def falling(step):
    return jnp.array(FALLING)[step]


def nnx_layer(name, *arguments, **options):
    return getattr(nnx, name)(*arguments, **options, rngs=nnx.Rngs(0))


def in_both(name, x, nnx_arguments, linen_arguments, **options):
    """Yield a new layer's output and its variables after that call, in NNX and then in Linen."""
    layer = nnx_layer(name, *nnx_arguments, **options)
    yield layer(x), nnx.to_pure_dict(nnx.state(layer))
    module = getattr(linen, "Dense" if name == "Linear" else name)(*linen_arguments, **options)
    output, variables = module.apply(module.init(KEY, x), x, mutable=True)
    yield output, variables["params"] | variables.get("batch_stats", {})


def batch_norms(x, **options):
    return in_both("BatchNorm", x, [3], [], use_running_average=False, **options, **DOUBLE)


def slope(function, x):
    return jax.jit(jax.grad(lambda x: function(x).sum()))(x)


def is_lecun_normal(values, inputs):
    """It is cut at twice the deviation that it has before the cut, which is 1 / 0.8796."""
    values = np.asarray(values) * np.sqrt(inputs)
    return abs(values.std() - 1) < 0.03 and 2.2 < np.abs(values).max() < 2 / 0.8796


# Optimizers


def probe_default_rate():
    for optimizer in (optax.sgd, optax.rmsprop, optax.adam, optax.adamw):
        with pytest.raises(TypeError, match="learning_rate"):
            optimizer()


def probe_momentum():
    same(trained(optax.sgd(falling, 0.9)), formulas.momentum(0.9, FALLING, rate_inside=False))


def probe_nesterov():
    found = trained(optax.sgd(falling, 0.9, nesterov=True))
    same(found, formulas.momentum(0.9, FALLING, rate_inside=False, nesterov=True))


def probe_rmsprop():
    same(trained(optax.rmsprop(RATE)), formulas.rmsprop(0.9, under_root=1e-8))


def probe_adam():
    same(trained(optax.adam(RATE)), formulas.adam(after=1e-8))


def probe_adamw():
    same(trained(optax.adamw(RATE)), formulas.adam(after=1e-8, decoupled=1e-4))


def probe_weight_decay():
    decay, rate = optax.add_decayed_weights(0.25), optax.scale_by_learning_rate(RATE)
    coupled, decoupled = (decay, optax.adam(RATE)), (optax.scale_by_adam(), decay, rate)
    same(trained(optax.chain(*coupled)), formulas.adam(after=1e-8, coupled=0.25))
    same(trained(optax.chain(*decoupled)), formulas.adam(after=1e-8, decoupled=0.25))


def probe_clipping():
    clip = optax.clip_by_global_norm(0.5)
    clipped, _ = clip.update(list(X), clip.init(list(X)))
    same(clipped, 0.5 * X / np.linalg.norm(X))


def probe_embedding_gradients():
    def loss(embed):
        return (embed(np.array([0, 0])) * np.array([[3], [4]])).sum()

    same(nnx.grad(loss)(nnx_layer("Embed", 2, 1))["embedding"][...], [[7], [0]])


# Layers and losses


def probe_dense_layout():
    for output, weights in in_both("Linear", X, [3, 2], [2], **DOUBLE):
        same(output, X @ weights["kernel"])


def probe_initial_weights():
    for _, weights in in_both("Linear", np.ones(64), [64, 256], [256]):
        assert is_lecun_normal(weights["kernel"], 64)
        assert not weights["bias"].any()


def probe_batchnorm():
    for output, statistics in batch_norms(X):
        same(output, formulas.normalized(X, axis=0, eps=1e-5))
        assert statistics["mean"] == pytest.approx(0.01 * X.mean(axis=0))
        assert statistics["var"] == pytest.approx(0.99 + 0.01 * X.var(axis=0))


def probe_batchnorm_on_one_row():
    for output, _ in batch_norms(X[:1], bias_init=nnx.initializers.ones):
        same(output, np.ones((1, 3)))


def probe_bias_ahead_of_batchnorm():
    @nnx.jit
    @nnx.grad
    def gradient_of(bias, norm):
        return jnp.exp(norm(X + bias)).sum()

    gradient, adam = gradient_of(np.zeros(3), nnx_layer("BatchNorm", 3, **DOUBLE)), optax.adam(RATE)
    change, _ = jax.jit(adam.update)(gradient, adam.init(gradient))
    assert 0 < np.abs(gradient).max() < 1e-12
    assert np.abs(change).max() > 1e5 * RATE * np.abs(gradient).max()


def probe_layernorm():
    for output, _ in in_both("LayerNorm", X, [3], [], **DOUBLE):
        same(output, formulas.normalized(X, axis=1, eps=1e-6))


def probe_variance_in_a_norm():
    for options, least, most in (({}, 1e-4, 1), ({"use_fast_variance": False}, 0, 1e-7)):
        by_row = in_both("LayerNorm", X + 1e7, [3], [], epsilon=0, **options, **DOUBLE)
        for axis, norms in enumerate((batch_norms(X + 1e7, epsilon=0, **options), by_row)):
            for output, _ in norms:
                assert least <= np.abs(output - formulas.normalized(X, axis, 0)).max() < most


def probe_leaky_relu():
    same(nnx.leaky_relu(X), formulas.leaky_relu(X, 0.01))


def probe_slopes_at_0():
    assert [slope(function, 0.0) for function in (nnx.relu, nnx.leaky_relu, jnp.abs)] == [0, 1, 1]


def probe_gelu():
    same(nnx.gelu(X), formulas.gelu_by_tanh(X))
    same(nnx.gelu(X, approximate=False), formulas.gelu(X))


def probe_softplus():
    same(nnx.softplus(LARGE), formulas.softplus(LARGE))


def probe_regression_losses():
    same(optax.squared_error(X, Y), (X - Y) ** 2)
    same(optax.l2_loss(X, Y), (X - Y) ** 2 / 2)
    same(optax.huber_loss(X, Y), formulas.huber(X - Y))


def probe_cross_entropy_from_logits():
    expected = formulas.crossentropy(LOGITS, ONE_HOT)
    same(optax.softmax_cross_entropy(LOGITS, ONE_HOT), expected)
    same(optax.softmax_cross_entropy_with_integer_labels(LOGITS, CLASSES), expected)
    z, y = LOGITS[:, :1], ONE_HOT[:, :1]
    same(optax.sigmoid_binary_cross_entropy(z, y), formulas.binary_crossentropy(z, y))


def probe_flat_targets():
    with pytest.raises(ValueError, match="Shape mismatch"):
        optax.squared_error(X[:, :1], Y[:, 0])
    for loss in (optax.huber_loss, optax.sigmoid_binary_cross_entropy):
        assert loss(X[:, :1], ONE_HOT[:, 0]).shape == (len(X), len(X))


# Images and text


def probe_kernel_layout():
    image = np.ones((1, 2, 3, 4))
    for output, weights in in_both("Conv", image, [4, 5, (2, 3)], [5, (2, 3)], **ONES):
        assert (output.shape, weights["kernel"].shape) == ((1, 2, 3, 5), (2, 3, 4, 5))


def probe_same_padding():
    image = np.ones((1, 4, 4, 1))
    for output, _ in in_both("Conv", image, [1, 1, (3, 3), 2], [1, (3, 3), 2], **ONES):
        same(np.squeeze(output), [[9, 6], [6, 4]])


def probe_ties_in_max_pooling():
    image = np.array([0.0, 1, 1, 1]).reshape(1, 2, 2, 1)
    same(slope(lambda x: nnx.max_pool(x, (2, 2)), image).flatten(), [0, 1, 0, 0])


def probe_pooling_stride():
    for pool in (nnx.max_pool, nnx.avg_pool):
        assert pool(np.ones((1, 4, 4, 1)), (2, 2)).shape == (1, 3, 3, 1)


def probe_initial_embeddings():
    for _, weights in in_both("Embed", np.array(0), [1000, 20], [1000, 20]):
        quantiles = np.sqrt(20) * np.quantile(weights["embedding"], [0.023, 0.5, 0.977])
        assert quantiles == pytest.approx([-2, 0, 2], abs=0.1)


def probe_initial_lstm():
    cell, x = nnx.to_pure_dict(nnx.state(nnx_layer("OptimizedLSTMCell", 64, 64))), np.ones(64)
    gates = linen.OptimizedLSTMCell(64).init(KEY, (x, x), x)["params"]
    for inward, recurrent in ((cell["dense_i"], cell["dense_h"]), (gates["if"], gates["hf"])):
        matrix = np.asarray(recurrent["kernel"])
        assert matrix @ matrix.T == pytest.approx(np.eye(64), abs=1e-5)
        assert is_lecun_normal(inward["kernel"], 64)
        assert "bias" not in inward
        assert not recurrent["bias"].any()


def probe_gru_gates():
    cell = nnx_layer("GRUCell", 1, 1, **ONES, recurrent_kernel_init=nnx.initializers.ones, **DOUBLE)
    cell.dense_i.kernel[...] = np.array([[1.0, 2, 3]])
    _, output = nnx.jit(nnx.GRUCell.__call__)(cell, np.zeros((1, 1)), np.ones((1, 1)))
    same(output, [[np.tanh(3) / (1 + np.exp(2))]])  # (1 - update) * candidate


def probe_gru_biases():
    cell = nnx.eval_shape(lambda: nnx_layer("GRUCell", 1, 1))
    assert (cell.dense_i.bias.shape, cell.dense_h.bias) == ((3,), None)
    weights = jax.eval_shape(linen.GRUCell(3).init, KEY, X, X)["params"]
    assert {name for name in weights if "bias" in weights[name]} == {"ir", "iz", "in", "hn"}


def probe_attention_biases():
    plain, biased = (linen.MultiHeadAttention(1, use_bias=bias) for bias in (False, True))
    shapes, biased_shapes = (jax.eval_shape(layer.init, KEY, X) for layer in (plain, biased))
    assert (len(jax.tree.leaves(shapes)), len(jax.tree.leaves(biased_shapes))) == (4, 8)
    weights = jax.tree.map(lambda w: np.resize(Y, w.shape) / 3, biased_shapes)
    gradients = jax.jit(jax.grad(lambda w: jnp.exp(biased.apply(w, X)).sum()))(weights)["params"]
    assert np.abs(gradients["key"]["bias"]).max() < 1e-12 < np.abs(gradients["query"]["bias"]).max()


# float64


def probe_default_dtype():
    with jax.enable_x64(False):
        for output, _ in in_both("Linear", X, [3, 2], [2], **ONES):
            assert output.dtype == np.float32


def probe_switching_to_float64():
    for options, dtype in (({}, np.float32), (DOUBLE, np.float64)):
        for _, weights in in_both("Linear", X, [3, 2], [2], **ONES, **options):
            assert weights["kernel"].dtype == dtype
    statistics = linen.BatchNorm(False, **DOUBLE).init(KEY, X)["batch_stats"]
    assert statistics["var"].dtype == nnx_layer("BatchNorm", 3, **DOUBLE).var.dtype == np.float32


def probe_optimizer_constants():
    same(trained(optax.sgd(RATE, 0.9)), formulas.momentum(0.9, STEADY, rate_inside=False))
    same(trained(optax.adamw(RATE, weight_decay=0.1)), formulas.adam(after=1e-8, decoupled=0.1))


def probe_rate_schedules():
    found = trained(optax.sgd(optax.exponential_decay(RATE, 1, 0.5)))
    same(found, START - formulas.rounded(RATE) * 0.5 ** np.arange(len(GRADIENTS)) @ GRADIENTS)


def probe_activation_constants():
    same(nnx.leaky_relu(X, 0.1), formulas.leaky_relu(X, 0.1))
    same(nnx.gelu(X, approximate=False), formulas.gelu(X))


def probe_attention_precision():
    scores = X @ X.T / np.sqrt(3)
    expected = np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)) @ X
    nnx_error, linen_error = (
        np.abs(np.squeeze(jax.jit(attend)(*[X[None, :, None]] * 3)) - expected).max()
        for attend in (nnx.dot_product_attention, linen.dot_product_attention)
    )
    assert linen_error < 1e-13 < 1e-9 < nnx_error < 1e-5


def probe_integer_settings():
    same(trained(optax.sgd(1, momentum=0)), START - GRADIENTS.sum(axis=0))


if __name__ == "__main__":
    run(globals(), prepare, barred="tensorflow")

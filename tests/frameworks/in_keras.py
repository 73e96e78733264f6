"""A probe for each Keras cell of docs/frameworks.md, run by test_frameworks.py."""

import formulas
import keras
import numpy as np
import pytest
import tensorflow as tf
from formulas import (
    CLASS_WEIGHTS,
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
    rounded,
)
from keras import activations, layers, losses, ops, optimizers, regularizers
from probing import fills, run, same

# What only a fresh process shows, taken before any probe changes the precision.
FRESH_OUTPUT = layers.Dense(3, kernel_initializer="identity")(X).numpy()

EXACT_BETAS = {"beta_1": np.float64(0.9), "beta_2": np.float64(0.999)}


def prepare():
    keras.config.set_floatx("float64")
    keras.config.set_dtype_policy("float64")
    keras.utils.set_random_seed(0)


def trained(optimizer, rates=None):
    weight = keras.Variable(START)
    for step, gradient in enumerate(GRADIENTS):
        if rates:
            optimizer.learning_rate = rates[step]
        optimizer.apply([tf.constant(gradient)], [weight])
    return weight.numpy()


def passing_on(width, loss, **options):
    """A compiled model whose outputs are its inputs, however long it trains."""
    dense = layers.Dense(width, kernel_initializer="identity")
    model = keras.Sequential([keras.Input((width,)), dense])
    model.compile(optimizers.SGD(0.0), loss, run_eagerly=True, **options)
    return model


def batches_of_fit(**options):
    """The row numbers, out of 20, in each batch that `model.fit` gives its loss."""
    batches = []

    def loss(targets, outputs):
        if tf.executing_eagerly():
            batches.append(targets.numpy().ravel().tolist())
        return outputs

    rows = np.arange(20.0)[:, None]
    passing_on(1, loss).fit(rows, rows, batch_size=20, verbose=0, **options)
    return batches


def best_epoch(*scripted):
    """The epoch, from 0, that `EarlyStopping` prefers when `model.fit` has these losses."""
    stopping = keras.callbacks.EarlyStopping("loss", patience=len(scripted), mode="min")
    remaining = list(scripted)

    def loss(targets, outputs):
        return outputs + (remaining.pop(0) if tf.executing_eagerly() else 0)

    zero = np.zeros((1, 1))
    fit = passing_on(1, loss).fit(zero, zero, epochs=len(scripted), callbacks=[stopping], verbose=0)
    np.testing.assert_array_equal(fit.history["loss"], scripted)
    return stopping.best_epoch


# Optimizers


def probe_default_rate():
    same(trained(optimizers.SGD()), START - 0.01 * GRADIENTS.sum(axis=0))
    same(trained(optimizers.RMSprop()), formulas.rmsprop(0.9, under_root=1e-7, rate=0.001))
    for adam in (optimizers.Adam(**EXACT_BETAS), optimizers.AdamW(weight_decay=0, **EXACT_BETAS)):
        same(trained(adam), formulas.adam(before=1e-7, rate=0.001))


def probe_momentum():
    found = trained(optimizers.SGD(momentum=np.float64(0.9)), FALLING)
    same(found, formulas.momentum(0.9, FALLING, rate_inside=True))


def probe_nesterov():
    found = trained(optimizers.SGD(momentum=np.float64(0.9), nesterov=True), FALLING)
    same(found, formulas.momentum(0.9, FALLING, rate_inside=True, nesterov=True))


def probe_rmsprop():
    same(trained(optimizers.RMSprop(RATE)), formulas.rmsprop(0.9, under_root=1e-7))


def probe_adam():
    same(trained(optimizers.Adam(RATE, **EXACT_BETAS)), formulas.adam(before=1e-7))


def probe_adamw():
    found = trained(optimizers.AdamW(RATE, **EXACT_BETAS))
    same(found, formulas.adam(before=1e-7, decoupled=rounded(0.004)))


def probe_weight_decay():
    found = trained(optimizers.Adam(RATE, weight_decay=0.25, **EXACT_BETAS))
    same(found, formulas.adam(before=1e-7, decoupled=0.25))
    # With no gradient, a decoupled decay leaves the moments at 0 and only shrinks the weight.
    for optimizer in (
        optimizers.SGD(RATE, momentum=0.5, weight_decay=0.25),
        optimizers.RMSprop(RATE, weight_decay=0.25),
    ):
        weight = keras.Variable(START)
        for _ in range(2):
            optimizer.apply([tf.zeros_like(START)], [weight])
        same(weight, START * (1 - RATE * 0.25) ** 2)


def probe_l1_and_l2():
    dense = layers.Dense(3, kernel_regularizer=regularizers.L1L2(0.5, 0.25))
    model = keras.Sequential([keras.Input((3,)), dense])
    model.compile(loss="mse", run_eagerly=True)
    w, b = Y[:3], Y[3]
    dense.set_weights([w, b])
    penalty = 0.5 * np.abs(w).sum() + 0.25 * (w**2).sum()
    same(model.test_on_batch(X, Y), ((X @ w + b - Y) ** 2).mean() + penalty)


def probe_clipping():
    def clipped(**option):
        weights = [keras.Variable(np.zeros(3)) for _ in X]
        optimizers.SGD(1.0, **option).apply([tf.constant(row) for row in X], weights)
        return [-weight.numpy() for weight in weights]

    same(clipped(clipnorm=0.5), 0.5 * X / np.linalg.norm(X, axis=1, keepdims=True))
    same(clipped(global_clipnorm=0.5), 0.5 * X / np.linalg.norm(X))


def probe_embedding_gradients():
    def step(optimizer):
        embedding = layers.Embedding(1, 1, "zeros")
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(embedding(np.array([0, 0])) * np.array([[3.0], [4.0]]))
        optimizer.apply(tape.gradient(loss, embedding.weights), embedding.weights)
        return -embedding.weights[0].numpy().item()

    same(step(optimizers.SGD(1.0)), 7)
    same(step(optimizers.SGD(1.0, clipvalue=1.0)), 2)
    same(step(optimizers.Adam(1.0, epsilon=1e-30, **EXACT_BETAS)), 7 / 5)
    same(step(optimizers.RMSprop(1.0, rho=0.0, epsilon=1e-30)), 7 / 5)


# Layers and losses


def probe_dense_layout():
    dense = layers.Dense(2)
    same(dense(X), X @ dense.kernel.numpy())


def probe_initial_weights():
    dense = layers.Dense(2000)
    dense.build((None, 10))
    fills(dense.kernel.numpy(), np.sqrt(6 / (10 + 2000)))
    same(dense.bias, np.zeros(2000))


def probe_batchnorm():
    norm = layers.BatchNormalization()
    same(norm(X, training=True), formulas.normalized(X, axis=0, eps=1e-3))
    same(norm.moving_mean, 0.01 * X.mean(axis=0))
    same(norm.moving_variance, 0.99 + 0.01 * X.var(axis=0, ddof=0))


def probe_batchnorm_on_one_row():
    norm = layers.BatchNormalization()
    norm.build((None, 3))
    norm.beta.assign(Y[0])
    same(norm(X[:1], training=True), Y[:1])


def probe_bias_ahead_of_batchnorm():
    dense, norm = layers.Dense(50), layers.BatchNormalization()
    with tf.GradientTape() as tape:
        loss = ops.sum(ops.exp(norm(dense(X), training=True)))
    gradient = tape.gradient(loss, dense.bias)
    optimizers.Adam(RATE).apply([gradient], [dense.bias])
    assert 0 < np.abs(gradient).max() < 1e-12
    assert np.abs(dense.bias.numpy()).max() > 1e5 * RATE * np.abs(gradient).max()


def probe_layernorm():
    same(layers.LayerNormalization()(X), formulas.normalized(X, axis=1, eps=1e-3))


def probe_variance_in_a_norm():
    for norm, axis in ((layers.LayerNormalization, 1), (layers.BatchNormalization, 0)):
        found = norm(epsilon=0.0)(X + 1e7, training=True).numpy()
        assert found == pytest.approx(formulas.normalized(X, axis, 0), abs=1e-7)


def probe_leaky_relu():
    same(layers.LeakyReLU()(X), formulas.leaky_relu(X, rounded(0.3)))
    same(activations.leaky_relu(X), formulas.leaky_relu(X, rounded(0.2)))


def probe_slopes_at_0():
    zeros = [tf.Variable(0.0) for _ in range(3)]
    with tf.GradientTape() as tape:
        total = ops.relu(zeros[0]) + ops.leaky_relu(zeros[1], 0.25) + ops.abs(zeros[2])
    same(tape.gradient(total, zeros), [0, 0.25, 0])


def probe_gelu():
    same(activations.gelu(X), formulas.gelu(X, rounded))
    same(ops.gelu(X), formulas.gelu_by_tanh(X, rounded))


def probe_softplus():
    same(activations.softplus(LARGE), formulas.softplus(LARGE))


def probe_regression_losses():
    same(losses.MeanSquaredError()(Y, X), ((X - Y) ** 2).mean())
    same(losses.MeanAbsoluteError()(Y, X), np.abs(X - Y).mean())
    same(losses.Huber()(Y, X), formulas.huber(X - Y).mean())


def probe_cross_entropy_from_logits():
    found = losses.CategoricalCrossentropy(from_logits=True)(ONE_HOT, LOGITS)
    same(found, formulas.crossentropy(LOGITS, ONE_HOT).mean())
    z, y = LOGITS[:, :1], ONE_HOT[:, :1]
    found = losses.BinaryCrossentropy(from_logits=True)(y, z)
    same(found, formulas.binary_crossentropy(z, y).mean())


def probe_cross_entropy_from_probabilities():
    binary, categorical = losses.BinaryCrossentropy(), losses.CategoricalCrossentropy()
    one, first = np.array([[1.0]]), np.array([[1.0, 0.0]])
    same(binary(one, 1 - one), -np.log(1e-7))
    same(categorical(first, 1 - first), -np.log(1e-7))
    same(binary(one, activations.sigmoid(tf.constant(-200 * one))), 200)
    same(categorical(first, activations.softmax(tf.constant(-200 * first))), 200)


def probe_class_weights():
    model = passing_on(3, losses.CategoricalCrossentropy(from_logits=True))
    found = model.train_on_batch(X, ONE_HOT, class_weight=dict(enumerate(CLASS_WEIGHTS)))
    same(found, (CLASS_WEIGHTS[CLASSES] * formulas.crossentropy(X, ONE_HOT)).sum() / len(X))


def probe_flat_targets():
    same(losses.MeanSquaredError()(Y[:, 0], X[:, :1]), ((X[:, 0] - Y[:, 0]) ** 2).mean())


def probe_accuracy():
    model = passing_on(1, losses.BinaryCrossentropy(from_logits=True), metrics=["accuracy"])
    logits = np.array([[0.01], [0.25], [0.49], [0.51]])  # each means a probability over a half
    same(model.test_on_batch(logits, np.ones((4, 1)), return_dict=True)["accuracy"], 0.25)


def probe_validation_rows():
    training, validation = batches_of_fit(validation_split=0.25, shuffle=True)
    assert (sorted(training), validation) == (list(range(15)), list(range(15, 20)))


def probe_shuffling():
    first, second = batches_of_fit(epochs=2)
    assert first != sorted(first) == list(range(20))
    assert second == first
    keras.utils.set_random_seed(1)
    assert batches_of_fit() == [first]


def probe_early_stopping():
    assert best_epoch(3.0, 2.0, 1.0) == 2
    assert best_epoch(np.nan, 2.0, 1.0) == 0


# Images and text


def probe_kernel_layout():
    convolution = layers.Conv2D(5, (2, 3))
    assert convolution(np.ones((1, 2, 3, 4))).shape == (1, 1, 1, 5)
    assert convolution.kernel.shape == (2, 3, 4, 5)


def probe_same_padding():
    convolution = layers.Conv2D(1, 3, 2, "same", kernel_initializer="ones")
    same(convolution(np.ones((1, 4, 4, 1)))[0, :, :, 0], [[9, 6], [6, 4]])


def probe_ties_in_max_pooling():
    image = tf.Variable(np.reshape([0.0, 1, 1, 1], (1, 2, 2, 1)))
    with tf.GradientTape() as tape:
        largest = layers.MaxPooling2D()(image)
    same(np.ravel(tape.gradient(largest, image)), [0, 1, 0, 0])


def probe_pooling_stride():
    for pool in (layers.MaxPooling2D, layers.AveragePooling2D):
        assert pool(2, dtype="float32")(np.ones((1, 4, 4, 1))).shape == (1, 2, 2, 1)


def probe_initial_embeddings():
    embedding = layers.Embedding(100, 20)
    embedding.build()
    fills(embedding.embeddings.numpy(), 0.05)


def probe_initial_lstm():
    lstm = layers.LSTM(2)
    lstm.build((None, None, 3))
    _, recurrent, bias = lstm.get_weights()
    np.testing.assert_allclose(recurrent @ recurrent.T, np.eye(2), atol=1e-6)
    same(bias, [0, 0, 1, 1, 0, 0, 0, 0])


def probe_gru_gates():
    gru = layers.GRU(1)
    gru.build((None, None, 1))
    gru.set_weights([np.array([[1.0, 2, 3]]), np.zeros((1, 3)), np.zeros((2, 3))])
    same(gru(np.ones((1, 1, 1))), [[np.tanh(3) / (1 + np.exp(1))]])  # (1 - update) * candidate


def probe_gru_biases():
    gru = layers.GRU(1)
    gru.build((None, None, 1))
    assert gru.cell.bias.shape == (2, 3)


def probe_attention_biases():
    plain, biased = (layers.MultiHeadAttention(1, 3, use_bias=bias) for bias in (False, True))
    plain(X[None], X[None])
    with tf.GradientTape() as tape:
        loss = ops.sum(ops.exp(biased(X[None], X[None])))
    assert (len(plain.weights), len(biased.weights)) == (4, 8)
    assert np.abs(tape.gradient(loss, biased.key_dense.bias)).max() < 1e-12


# float64


def probe_attention_precision():
    attention = layers.MultiHeadAttention(1, 3, use_bias=False, kernel_initializer="ones")
    _, weights = attention(X[None], X[None], return_attention_scores=True)
    powers = np.exp(3 * np.outer(X.sum(axis=1), X.sum(axis=1)) * rounded(1 / np.sqrt(3)))
    same(weights[0, 0], powers / powers.sum(axis=1, keepdims=True))


def probe_backend():
    assert keras.config.x64_mode() == "explicit_x64"
    same(ops.matmul(X, Y.T), X @ Y.T)


def probe_default_dtype():
    assert FRESH_OUTPUT.dtype == np.float32
    same(FRESH_OUTPUT, X.astype(np.float32))


def probe_switching_to_float64():
    def dtypes(floatx, policy):
        keras.config.set_floatx(floatx)
        keras.config.set_dtype_policy(policy)
        results = (
            layers.Dense(1)(X),
            losses.MeanSquaredError()(Y, X),
            optimizers.SGD().learning_rate,
        )
        return [result.numpy().dtype for result in results]

    for first, second in (("float32", "float64"), ("float64", "float32")):
        keras.backend.clear_session(free_memory=False)  # forgets the policy
        for floatx in (first, second):
            keras.config.set_floatx(floatx)
            assert layers.Dense(1)(X).numpy().dtype == first
    assert dtypes("float64", "float32") == ["float32", "float64", "float64"]
    assert dtypes("float32", "float64") == ["float64", "float32", "float32"]


def probe_optimizer_constants():
    for given, used in ((float, rounded), (np.float64, float)):
        found = trained(optimizers.SGD(RATE, momentum=given(0.9)))
        same(found, formulas.momentum(used(0.9), STEADY, rate_inside=True))
        found = trained(optimizers.Adam(RATE, given(0.9), given(0.999), weight_decay=given(0.1)))
        same(found, formulas.adam(before=1e-7, decoupled=used(0.1), in_correction=used))


def probe_rate_schedules():
    for given, used in ((float, rounded), (np.float64, float)):
        halving = optimizers.schedules.ExponentialDecay(given(RATE), decay_steps=1, decay_rate=0.5)
        rates = used(RATE) * 0.5 ** np.arange(len(GRADIENTS))
        same(trained(optimizers.SGD(halving)), START - rates @ GRADIENTS)


def probe_penalty_factors():
    factor, w = np.float64(0.1), tf.constant(X)
    same(regularizers.L1(factor)(w), rounded(0.1) * np.abs(X).sum())
    same(regularizers.L2(factor)(w), rounded(0.1) * (X**2).sum())
    same(regularizers.L1L2(factor, factor)(w), rounded(0.1) * (np.abs(X) + X**2).sum())


def probe_activation_constants():
    same(layers.LeakyReLU(np.float64(0.01))(X), formulas.leaky_relu(X, rounded(0.01)))
    same(activations.gelu(X), formulas.gelu(X, rounded))


def probe_integer_settings():
    with pytest.raises(ValueError, match="learning_rate"):
        optimizers.SGD(learning_rate=1)
    with pytest.raises(ValueError, match="momentum"):
        optimizers.SGD(momentum=0)


def probe_small_improvements():
    assert best_epoch(1.0, 1 - 1e-7) == 1
    assert best_epoch(1.0, 1 - 1e-8) == 0


if __name__ == "__main__":
    run(globals(), prepare, barred="torch")

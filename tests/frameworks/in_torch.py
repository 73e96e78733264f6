"""A probe for each PyTorch cell of docs/frameworks.md, run by test_frameworks.py."""

import formulas
import numpy as np
import pytest
import torch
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
)
from probing import fills, run, same
from torch import nn, optim, tensor
from torch.utils.data import DataLoader


def prepare():
    torch.manual_seed(0)


def trained(optimizer_class, rates=None, **options):
    weight = tensor(START)
    optimizer = optimizer_class([weight], **options)
    for step, gradient in enumerate(GRADIENTS):
        if rates:
            optimizer.param_groups[0]["lr"] = rates[step]
        weight.grad = tensor(gradient)
        optimizer.step()
    return weight.numpy()


def called(module, *arrays):
    return module(*map(tensor, arrays)).detach().numpy()


# Optimizers


def probe_default_rate():
    same(trained(optim.SGD), START - 0.001 * GRADIENTS.sum(axis=0))
    same(trained(optim.RMSprop), formulas.rmsprop(0.99, after_root=1e-8, rate=0.01))
    for adam in (optim.Adam, optim.AdamW):
        same(trained(adam, weight_decay=0), formulas.adam(after=1e-8, rate=0.001))


def probe_momentum():
    found = trained(optim.SGD, FALLING, momentum=0.9)
    same(found, formulas.momentum(0.9, FALLING, rate_inside=False))
    same(trained(optim.SGD, STEADY, momentum=0.9), formulas.momentum(0.9, STEADY, rate_inside=True))


def probe_nesterov():
    found = trained(optim.SGD, FALLING, momentum=0.9, nesterov=True)
    same(found, formulas.momentum(0.9, FALLING, rate_inside=False, nesterov=True))


def probe_rmsprop():
    same(trained(optim.RMSprop, lr=RATE), formulas.rmsprop(0.99, after_root=1e-8))


def probe_adam():
    same(trained(optim.Adam, lr=RATE), formulas.adam(after=1e-8))


def probe_adamw():
    same(trained(optim.AdamW, lr=RATE), formulas.adam(after=1e-8, decoupled=0.01))


def probe_weight_decay():
    same(trained(optim.Adam, lr=RATE, weight_decay=0.25), formulas.adam(after=1e-8, coupled=0.25))
    # With no gradient, a coupled decay is all that goes into the moment.
    for optimizer_class, options, moment, expected in (
        (optim.SGD, {"momentum": 0.5}, "momentum_buffer", 0.25 * START),
        (optim.RMSprop, {"alpha": 0.5}, "square_avg", 0.5 * (0.25 * START) ** 2),
    ):
        weight = tensor(START)
        weight.grad = torch.zeros_like(weight)
        optimizer = optimizer_class([weight], weight_decay=0.25, **options)
        optimizer.step()
        same(optimizer.state[weight][moment], expected)


def probe_l1_and_l2():
    dense, l2 = nn.Linear(3, 3).double(), 0.25
    before = [parameter.detach().numpy().copy() for parameter in dense.parameters()]

    def zero_loss():
        loss = 0 * dense(tensor(X)).sum()
        loss.backward()
        return loss

    assert optim.SGD(dense.parameters(), RATE, weight_decay=2 * l2).step(zero_loss) == 0
    for parameter, w in zip((dense.weight, dense.bias), before, strict=True):
        same(parameter.detach(), w - RATE * 2 * l2 * w)


def probe_clipping():
    weights = [tensor(np.zeros(3)) for _ in X]
    for weight, row in zip(weights, X, strict=True):
        weight.grad = tensor(row)
    nn.utils.clip_grad_norm_(weights, 0.5)
    same([weight.grad.numpy() for weight in weights], 0.5 * X / (np.linalg.norm(X) + 1e-6))


def probe_embedding_gradients():
    embedding = nn.Embedding.from_pretrained(tensor(np.zeros((1, 1))), freeze=False)
    (embedding(tensor([0, 0])) * tensor([[3.0], [4.0]])).sum().backward()
    same(embedding.weight.grad.numpy(), [[7]])
    optim.Adam(embedding.parameters(), 1.0, eps=0.0).step()
    same(embedding.weight.item(), -1)


# Layers and losses


def probe_dense_layout():
    dense = nn.Linear(3, 2, bias=False).double()
    same(called(dense, X), X @ dense.weight.detach().numpy().T)


def probe_initial_weights():
    dense = nn.Linear(16, 2000)
    fills(dense.weight.detach().numpy(), 1 / np.sqrt(16))
    fills(dense.bias.detach().numpy(), 1 / np.sqrt(16))


def probe_batchnorm():
    norm = nn.BatchNorm1d(3).double()
    same(called(norm, X), formulas.normalized(X, axis=0, eps=1e-5))
    same(norm.running_mean, 0.1 * X.mean(axis=0))
    same(norm.running_var, 0.9 + 0.1 * X.var(axis=0, ddof=1))


def probe_batchnorm_on_one_row():
    with pytest.raises(ValueError, match="more than 1 value"):
        called(nn.BatchNorm1d(3).double(), X[:1])


def probe_bias_ahead_of_batchnorm():
    dense, norm = nn.Linear(3, 50).double(), nn.BatchNorm1d(50).double()
    nn.init.zeros_(dense.bias)
    norm(dense(tensor(X))).exp().sum().backward()
    optim.Adam([dense.bias], RATE).step()
    assert 0 < dense.bias.grad.abs().max() < 1e-12
    assert dense.bias.abs().max() > 1e5 * RATE * dense.bias.grad.abs().max()


def probe_layernorm():
    same(called(nn.LayerNorm(3).double(), X), formulas.normalized(X, axis=1, eps=1e-5))


def probe_variance_in_a_norm():
    for norm, axis in ((nn.LayerNorm, 1), (nn.BatchNorm1d, 0)):
        found = called(norm(3, eps=1e-12).double(), X + 1e7)
        assert found == pytest.approx(formulas.normalized(X, axis, 0), abs=1e-7)


def probe_leaky_relu():
    same(called(nn.LeakyReLU(), X), formulas.leaky_relu(X, 0.01))
    same(called(nn.functional.leaky_relu, X), formulas.leaky_relu(X, 0.01))


def probe_slopes_at_0():
    zeros = torch.zeros(3, requires_grad=True)
    (zeros[0].relu() + nn.functional.leaky_relu(zeros[1], 0.25) + zeros[2].abs()).backward()
    same(zeros.grad, [0, 0.25, 0])


def probe_gelu():
    same(called(nn.GELU(), X), formulas.gelu(X))
    same(called(nn.functional.gelu, X), formulas.gelu(X))


def probe_softplus():
    found, exact = called(nn.Softplus(), LARGE), formulas.softplus(LARGE)
    same(found, np.where(LARGE > 20, LARGE, exact))
    assert 2e-9 < np.abs(found - exact).max() < 2.1e-9
    same(called(nn.Softplus(threshold=40), LARGE), exact)


def probe_regression_losses():
    same(called(nn.MSELoss(), X, Y), ((X - Y) ** 2).mean())
    same(called(nn.L1Loss(), X, Y), np.abs(X - Y).mean())
    same(called(nn.HuberLoss(), X, Y), formulas.huber(X - Y).mean())


def probe_cross_entropy_from_logits():
    found = called(nn.CrossEntropyLoss(), LOGITS, CLASSES)
    same(found, formulas.crossentropy(LOGITS, ONE_HOT).mean())
    z, y = LOGITS[:, :1], ONE_HOT[:, :1]
    same(called(nn.BCEWithLogitsLoss(), z, y), formulas.binary_crossentropy(z, y).mean())


def probe_cross_entropy_from_probabilities():
    probabilities = np.array([0, np.exp(-101), np.exp(-99)])
    same(called(nn.BCELoss(reduction="none"), probabilities, np.ones(3)), [100, 100, 99])


def probe_class_weights():
    loss, by_row = nn.CrossEntropyLoss(tensor(CLASS_WEIGHTS)), CLASS_WEIGHTS[CLASSES]
    total = (by_row * formulas.crossentropy(X, ONE_HOT)).sum()
    same(called(loss, X, CLASSES), total / by_row.sum())
    same(called(loss, X, ONE_HOT), total / len(X))
    z, y = X[:, 0], ONE_HOT[:, 0]
    total = (by_row * formulas.binary_crossentropy(z, y)).sum()
    same(called(nn.BCEWithLogitsLoss(tensor(by_row)), z, y), total / len(X))


def probe_flat_targets():
    with pytest.warns(UserWarning, match="broadcasting"):
        found = called(nn.MSELoss(), X[:, :1], Y[:, 0])
    same(found, (np.subtract.outer(X[:, 0], Y[:, 0]) ** 2).mean())
    with pytest.raises(ValueError, match="Target size"):
        called(nn.BCEWithLogitsLoss(), X[:, :1], ONE_HOT[:, 0])


def probe_shuffling():
    def two_epochs(seed, **options):
        torch.manual_seed(seed)
        loader = DataLoader(range(20), batch_size=20, **options)
        return [tuple(batch.tolist()) for _ in range(2) for batch in loader]

    assert two_epochs(0) == [tuple(range(20))] * 2
    assert len({*two_epochs(0, shuffle=True), *two_epochs(1, shuffle=True)}) == 4


# Images and text


def probe_kernel_layout():
    convolution = nn.Conv2d(4, 5, (2, 3))
    assert convolution(torch.ones(1, 4, 2, 3)).shape == (1, 5, 1, 1)
    assert convolution.weight.shape == (5, 4, 2, 3)


def probe_same_padding():
    with pytest.raises(ValueError, match="strided"):
        nn.Conv2d(1, 1, 3, 2, "same")
    same(
        nn.functional.conv2d(torch.ones(1, 4, 4), torch.ones(1, 1, 3, 3), None, 2, 1)[0],
        [[4, 6], [6, 9]],
    )


def probe_ties_in_max_pooling():
    image = tensor([[[0.0, 1], [1, 1]]], requires_grad=True)
    nn.MaxPool2d(2)(image).sum().backward()
    same(image.grad.flatten(), [0, 1, 0, 0])


def probe_pooling_stride():
    for pool in (nn.MaxPool2d, nn.AvgPool2d):
        assert pool(2)(torch.ones(1, 4, 4)).shape == (1, 2, 2)


def probe_initial_embeddings():
    weight = nn.Embedding(1000, 20).weight.detach().numpy()
    assert np.quantile(weight, [0.023, 0.5, 0.977]) == pytest.approx([-2, 0, 2], abs=0.1)


def probe_initial_lstm():
    parameters = dict(nn.LSTM(3, 256).named_parameters())
    assert sum(name.startswith("bias") for name in parameters) == 2
    for parameter in parameters.values():
        fills(parameter.detach().numpy(), 1 / np.sqrt(256))


def probe_gru_gates():
    gru = nn.GRU(1, 1, bias=False).double()
    gru.weight_ih_l0.data = tensor(np.array([[1.0], [2], [3]]))
    output, _ = gru(tensor(np.ones((1, 1))))
    same(output.detach(), [[np.tanh(3) / (1 + np.exp(2))]])  # (1 - update) * candidate


def probe_gru_biases():
    gru = nn.GRU(1, 1)
    assert gru.bias_ih_l0.shape == gru.bias_hh_l0.shape == (3,)


def probe_attention_biases():
    plain, biased = (nn.MultiheadAttention(3, 1, bias=bias).double() for bias in (False, True))
    assert (plain.in_proj_bias, plain.out_proj.bias) == (None, None)
    biased(*[tensor(X)] * 3)[0].exp().sum().backward()
    query, key, _ = biased.in_proj_bias.grad.abs().chunk(3)
    assert key.max() < 1e-12 < query.max()


# float64


def probe_default_dtype():
    dense = nn.Linear(3, 1)
    assert called(dense, X.astype(np.float32)).dtype == np.float32
    with pytest.raises(RuntimeError, match="dtype"):
        called(dense, X)


def probe_switching_to_float64():
    dense = nn.Linear(3, 3).double()
    w, b = dense.weight.detach().numpy(), dense.bias.detach().numpy()
    same(called(nn.MSELoss(), called(dense, X), Y), ((X @ w.T + b - Y) ** 2).mean())


def probe_optimizer_constants():
    found = trained(optim.SGD, lr=RATE, momentum=0.9)
    same(found, formulas.momentum(0.9, STEADY, rate_inside=False))
    found = trained(optim.AdamW, lr=RATE, betas=(0.9, 0.999), weight_decay=0.1)
    same(found, formulas.adam(after=1e-8, decoupled=0.1))


def probe_rate_schedules():
    weight = tensor(START)
    optimizer = optim.SGD([weight], RATE)
    halving = optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    for gradient in GRADIENTS:
        weight.grad = tensor(gradient)
        optimizer.step()
        halving.step()
    same(weight, START - RATE * 0.5 ** np.arange(len(GRADIENTS)) @ GRADIENTS)


def probe_activation_constants():
    same(called(nn.LeakyReLU(0.1), X), formulas.leaky_relu(X, 0.1))
    same(called(nn.GELU(), X), formulas.gelu(X))


def probe_integer_settings():
    same(trained(optim.SGD, lr=1, momentum=0), START - GRADIENTS.sum(axis=0))


if __name__ == "__main__":
    run(globals(), prepare, barred="tensorflow")

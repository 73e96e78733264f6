"""Correct networks, in three styles. A fault is injected by editing the text of the first."""

import re

HEAD = """
import math
import numpy as np

NETWORK = {network!r}
S = {{"momentum": 0.9, "beta1": 0.9, "beta2": 0.999, "rho": 0.99, "eps": 1e-8}}
S |= NETWORK["optimizer"]
NAME, LOSS, LR = S["name"], NETWORK["loss"], S["lr"]
USUAL = {{"mse": "linear", "crossentropy": "softmax"}}.get(LOSS, "sigmoid")
OUTPUT = NETWORK.get("output", USUAL)
KINDS = [NETWORK["activation"]] * (len(NETWORK["sizes"]) - 2) + [OUTPUT]
DECAY = S.get("weight_decay", 0.01) if NAME == "adamw" else 0
LEAK = 0.01
CLASS_AXIS = 1

def sig(z): return 1 / (1 + np.exp(-z))
def cdf(z): return (1 + np.vectorize(math.erf)(z / 2**0.5).astype(z.dtype)) / 2
def softmax(z):
    e = np.exp(z - z.max(axis=CLASS_AXIS, keepdims=True))
    return e / e.sum(axis=CLASS_AXIS, keepdims=True)

F = dict(
    linear=lambda z: z, sigmoid=sig, tanh=np.tanh, relu=lambda z: z * (z > 0), softmax=softmax,
    leaky_relu=lambda z: np.maximum(z, LEAK * z), elu=lambda z: np.where(z > 0, z, np.exp(z) - 1),
    silu=lambda z: z * sig(z), softplus=lambda z: np.log(1 + np.exp(z)), gelu=lambda z: z * cdf(z),
)
D = dict(
    linear=lambda z: z * 0 + 1, sigmoid=lambda z: sig(z) * (1 - sig(z)), softplus=sig,
    tanh=lambda z: 1 / np.cosh(z) ** 2, relu=lambda z: z > 0,
    leaky_relu=lambda z: (z > 0) + (z <= 0) * z.dtype.type(LEAK),
    elu=lambda z: np.where(z > 0, 1, np.exp(z)), silu=lambda z: sig(z) * (1 + z * (1 - sig(z))),
    gelu=lambda z: cdf(z) + z * np.exp(-z * z / 2) / (2 * math.pi) ** 0.5,
)

def output_error(z, p, y):
    if LOSS == "mse" and OUTPUT == "softmax":
        d = 2 * (p - y) / K
        return p * (d - (d * p).sum(axis=CLASS_AXIS, keepdims=True))
    if LOSS == "mse":
        return 2 * (p - y) / K * D[OUTPUT](z)
    return (p - y) / (K if LOSS == "binary_crossentropy" else 1)

K = NETWORK["sizes"][-1]

class Optimizer:
    def __init__(self):
        self.m, self.v, self.t = {{}}, {{}}, 0

    def update(self, i, w, g):
        m, v, b1, b2, mu = self.m.get(i, 0), self.v.get(i, 0), S["beta1"], S["beta2"], S["momentum"]
        step = g
        if NAME in ("momentum", "nesterov"):
            m = mu * m + g
            step = g + mu * m if NAME == "nesterov" else m
        if NAME == "rmsprop":
            v = S["rho"] * v + (1 - S["rho"]) * g * g
            step = g / (np.sqrt(v) + S["eps"])
        if NAME in ("adam", "adamw"):
            m, v = b1 * m + (1 - b1) * g, b2 * v + (1 - b2) * g * g
            m_hat, v_hat = m / (1 - b1**self.t), v / (1 - b2**self.t)
            step = m_hat / (np.sqrt(v_hat) + S["eps"])
        self.m[i], self.v[i] = m, v
        return w - LR * DECAY * w - LR * step
"""

ROWS = """
def forward(W, B, x):
    Z, A = [], [x]
    for w, b, kind in zip(W, B, KINDS):
        Z.append(A[-1] @ w + b)
        A.append(F[kind](Z[-1]))
    return Z, A

def train(weights, batches):
    W, B, optimizer = list(weights[::2]), list(weights[1::2]), Optimizer()
    for x, y in batches:
        optimizer.t += 1
        Z, A = forward(W, B, x)
        n = len(x)
        delta = output_error(Z[-1], A[-1], y)
        for l in reversed(range(len(W))):
            dW = A[l].T @ delta / n
            db = delta.sum(axis=0) / n
            old = W[l]
            W[l] = optimizer.update(2 * l, W[l], dW)
            B[l] = optimizer.update(2 * l + 1, B[l], db)
            if l:
                slope = D[KINDS[l - 1]](Z[l - 1])
                delta = delta @ old.T * slope
    return [each for pair in zip(W, B) for each in pair]
"""

COLUMNS = """
CLASS_AXIS = 0

def run(weights, x):
    caches, a = [], x.T
    for number, kind in enumerate(KINDS):
        z = np.dot(weights[2 * number].T, a) + weights[2 * number + 1].reshape(-1, 1)
        caches.append((a, z))
        a = F[kind](z)
    return a, caches

def predict(weights, x):
    return run(weights, x)[0].T

def gradients(weights, x, y):
    p, caches = run(weights, x)
    dZ, found = output_error(caches[-1][1], p, y.T) / x.shape[0], []
    for number in range(len(KINDS) - 1, -1, -1):
        found = [np.dot(dZ, caches[number][0].T).T, np.sum(dZ, axis=1)] + found
        if number:
            dZ = np.dot(weights[2 * number], dZ) * D[KINDS[number - 1]](caches[number - 1][1])
    return found

def train(weights, batches):
    optimizer = Optimizer()
    for optimizer.t, (x, y) in enumerate(batches, 1):
        pairs = enumerate(zip(weights, gradients(weights, x, y)))
        weights = [optimizer.update(i, w, g) for i, (w, g) in pairs]
    return weights
"""

LOOPS = """
def train(weights, batches):
    weights, optimizer = [w.copy() for w in weights], Optimizer()
    for x, y in batches:
        sums = [np.zeros_like(w) for w in weights]
        for row, target in zip(x, y):
            zs, outputs = [], [row]
            for l, kind in enumerate(KINDS):
                w, b = weights[2 * l : 2 * l + 2]
                z = np.array([[b[j] + sum(outputs[l] * w[:, j]) for j in range(len(b))]])
                zs.append(z)
                outputs.append(F[kind](z)[0])
            error = output_error(zs[-1], outputs[-1][None], target[None])[0]
            for l in reversed(range(len(KINDS))):
                for j, e in enumerate(error):
                    sums[2 * l][:, j] += e * outputs[l]
                    sums[2 * l + 1][j] += e
                if l:
                    error = [sum(w * error) for w in weights[2 * l]] * D[KINDS[l - 1]](zs[l - 1])[0]
        optimizer.t += 1
        weights = [optimizer.update(i, w, sums[i] / len(x)) for i, w in enumerate(weights)]
    return weights
"""

STYLES = {"rows": ROWS, "columns": COLUMNS, "loops": LOOPS}

IN_FLOAT32 = """
in_float64 = train
def train(weights, batches):
    cast = lambda arrays: [each.astype(np.float32) for each in arrays]
    return in_float64(cast(weights), [cast(batch) for batch in batches])
"""

# Edits that put only a part of the first style's work in float32.
MIXED_PRECISION = {
    "weights": [
        ("= list(weights[::2])", '= [w.astype("f4") for w in weights[::2]]'),
        ("2 * l, W[l], dW)", '2 * l, W[l], dW).astype("f4")'),
    ],
    "biases": [("2 * l + 1, B[l], db)", '2 * l + 1, B[l], db).astype("f4")')],
    "activations": [("F[kind](Z[-1])", 'F[kind](Z[-1].astype("f4"))')],
    "gradients": [("W[l], dW)", 'W[l], dW.astype("f4").astype("f8"))')],
    "moments": [("self.v[i] = m, v", "self.v[i] = np.float32(m), np.float32(v)")],
    "learning rate": [("LEAK = 0.01", "LEAK, LR = 0.01, np.float32(LR)")],
    "momentum": [
        (
            '"momentum": 0.9, "beta1": 0.9',
            '"momentum": np.float32(0.9), "beta1": float(np.float32(0.9))',
        )
    ],
}


def source(network, style="rows", *edits):
    """Return a file's text. Each edit is an old text, which must be there, and a new one."""
    text = HEAD.format(network=network) + STYLES[style]
    for old, new in edits:
        assert old in text, old
        text = text.replace(old, new)
    return text


def network(line):
    """Return the NETWORK for "4-5-3 tanh crossentropy adam". An output activation may follow."""
    sizes, activation, loss, optimizer, *output = line.split()
    rate = {"sgd": 0.1, "momentum": 0.05, "nesterov": 0.02}.get(optimizer, 0.01)
    return {
        "sizes": [*map(int, re.findall(r"\d+", sizes))],
        "activation": activation,
        "loss": loss.replace("bce", "binary_crossentropy"),
        "optimizer": {"name": optimizer, "lr": rate},
    } | ({"output": output[0]} if output else {})

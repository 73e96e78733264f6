"""Mistakes and conventions that people really write, as edits to a correct network."""

from typing import NamedTuple


class Fault(NamedTuple):
    kind: str
    pattern: str  # is found in the right cause, or in an equivalent one
    networks: list[str]
    edits: list[tuple[str, str]]


def fault(kind, pattern, networks, *texts):
    """Return a fault whose edits are given as old text, new text, old text, and so on."""
    return Fault(kind, pattern, networks, list(zip(texts[::2], texts[1::2], strict=True)))


SMOOTH = ["6-4-1 sigmoid bce sgd", "3-5-4-3 tanh crossentropy momentum", "4-6-2 sigmoid mse adam"]
ANY = [*SMOOTH, "2-2-1 tanh mse sgd sigmoid", "5-7-6-2 relu bce rmsprop"]
MSE = ["3-4-1 tanh mse sgd", "4-5-5-3 relu mse momentum", "3-4-2 sigmoid mse adam sigmoid"]
CLASSES = [
    "4-5-3 tanh crossentropy sgd",
    "3-6-5-4 relu crossentropy adam",
    "5-2 relu crossentropy sgd",
]
BINARY = ["6-4-1 sigmoid bce sgd", "3-5-4-1 relu bce adam", "4-1 relu bce momentum"]
ADAM = ["6-4-1 sigmoid bce adam", "3-5-4-3 relu crossentropy adam", "4-6-2 tanh mse adamw"]
NESTEROV = [line.replace("adamw", "adam").replace("adam", "nesterov") for line in ADAM]
MOMENTUM = [line.replace("nesterov", "momentum") for line in NESTEROV]
RMSPROP = [line.replace("nesterov", "rmsprop") for line in NESTEROV]
SQUARE = ["3-4-4-1 tanh bce sgd", "2-3-3 sigmoid crossentropy momentum", "4-5-5-2 relu mse adam"]

SLOPE = "slope = D[KINDS[l - 1]](Z[l - 1])"
DW, DB = "dW = A[l].T @ delta / n", "db = delta.sum(axis=0) / n"
ERROR = "delta = output_error(Z[-1], A[-1], y)"
HATS = "m_hat, v_hat = m / (1 - b1**self.t), v / (1 - b2**self.t)"
ADAM_STEP = 'step = m_hat / (np.sqrt(v_hat) + S["eps"])'
NESTEROV_STEP = 'step = g + mu * m if NAME == "nesterov" else m'
AHEAD = (
    "        Z, A = forward(W, B, x)",
    '        ahead = lambda i, w: w - LR * S["momentum"] * optimizer.m.get(i, 0)\n'
    "        V = [ahead(2 * l, w) for l, w in enumerate(W)]\n"
    "        Z, A = forward(V, [ahead(2 * l + 1, b) for l, b in enumerate(B)], x)",
    "old = W[l]",
    "old = V[l]",
)
GUARDED = (
    'return (p - y) / (K if LOSS == "binary_crossentropy" else 1)',
    "q = GUARD\n"
    '    d = -y / q(p) if LOSS == "crossentropy" else ((1 - y) / q(1 - p) - y / q(p)) / K\n'
    '    return d * p * (1 - p) if OUTPUT == "sigmoid" else '
    "p * (d - (d * p).sum(axis=CLASS_AXIS, keepdims=True))",
)


def bug(*arguments):
    return fault("bug", *arguments)


def convention(*arguments):
    return fault("convention", *arguments)


FAULTS = {
    "summed over rows": convention("summed over the rows", ANY, "n = len(x)", "n = 1"),
    "summed over outputs": convention("summed over the outputs", MSE[1:], "y) / K * D", "y) * D"),
    "half": convention("half", MSE, "return 2 * (p - y)", "return (p - y)"),
    "nominal size": convention("nominal", ANY, "n = len(x)", "n = len(batches[0][0])"),
    "nominal 32": convention("nominal size of 32", ANY, "n = len(x)", "n = 32"),
    "L2": convention(r"adds 0.01 \* w to the gradient, on", ANY, DW, f"{DW} + 0.01 * W[l]"),
    "L2 by batch": convention("0.3 .*batch size", ANY, DW, f"{DW} + 0.3 * W[l] / len(x)"),
    "L2 by data": convention(
        "0.5 .*dataset size", ANY, DW, f"{DW} + 0.5 * W[l] / sum(len(b[0]) for b in batches)"
    ),
    "coupled decay": convention(
        "L2 penalty adds 0.02 .*biases too",
        ANY,
        "        step = g\n",
        "        step = g = g + 0.02 * w\n",
    ),
    "decoupled decay": convention(
        "decoupled .* 0.004 ", ADAM + MOMENTUM, "LEAK = ", "DECAY = 0.004\nLEAK = "
    ),
    "averaged momentum": convention(
        r"\(1 - b\)", MOMENTUM, "m = mu * m + g", "m = mu * m + (1 - mu) * g"
    ),
    "Nesterov ahead": convention("taken ahead", NESTEROV, *AHEAD, NESTEROV_STEP, "step = m"),
    "float32": convention(
        "float32",
        ANY,
        "list(weights[::2]), list(weights[1::2])",
        '*([w.astype("f4") for w in weights[i::2]] for i in (0, 1))',
        "in batches:",
        'in [(x.astype("f4"), y.astype("f4")) for x, y in batches]:',
    ),
    "clipped": convention(
        "clipped .*1e-07",
        BINARY + CLASSES,
        *GUARDED,
        "GUARD",
        "lambda p: np.clip(p, 1e-7, 1 - 1e-7)",
    ),
    "guarded": convention(
        "1e-08 is added", BINARY + CLASSES, *GUARDED, "GUARD", "lambda p: p + 1e-8"
    ),
    "softmax padded": convention(
        "adds 1e-08 to its denominator",
        CLASSES,
        "keepdims=True)\n\nF",
        "keepdims=True) + 1e-8)\n\nF",
        "e / e.sum",
        "e / (e.sum",
    ),
    "logits clipped": convention(
        "clipped at 15", BINARY, "np.exp(-z))", "np.exp(-z.clip(-15, 15)))"
    ),
    "Keras' Adam": convention(
        "before the bias correction",
        ADAM,
        ADAM_STEP,
        'step = (1 - b2**self.t) ** 0.5 / (1 - b1**self.t) * m / (np.sqrt(v) + S["eps"])',
    ),
    "Keras' eps": convention("eps of 1e-07", ADAM + RMSPROP, '"eps": 1e-8', '"eps": 1e-7'),
    "Keras' RMSprop": convention(
        "inside the root", RMSPROP, '(np.sqrt(v) + S["eps"])', 'np.sqrt(v + S["eps"])'
    ),
    "Keras' RMSprop in full": convention(
        "eps of 1e-07",
        RMSPROP,
        '(np.sqrt(v) + S["eps"])',
        "np.sqrt(v + 1e-7)",
        '"rho": 0.99',
        '"rho": 0.9',
    ),
    "Keras' rho": convention("rho.* is 0.9[.]", RMSPROP, '"rho": 0.99', '"rho": 0.9'),
    "Keras' leak": convention(
        "slope is 0.3",
        ["4-5-1 leaky_relu bce sgd", "3-4-4-2 leaky_relu mse adam"],
        "LEAK = 0.01",
        "LEAK = 0.3",
    ),
    "GELU by tanh": convention(
        "tanh approximation",
        ["4-5-1 gelu bce sgd", "3-4-4-2 gelu mse adam"],
        "def softmax",
        "def cdf(z): return (1 + np.tanh((2 / math.pi) ** 0.5 * (z + 0.044715 * z**3))) / 2"
        "\ndef softmax",
        "cdf(z) + z * np.exp(-z * z / 2) / (2 * math.pi) ** 0.5",
        '(F["gelu"](z + 1e-30j)).imag * 1e30',
    ),
    "clipnorm": convention(
        "Each tensor's gradient is clipped to a norm of 1",
        ANY,
        "        step = g\n",
        "        step = g = g / max(1, np.linalg.norm(g))\n",
    ),
    "tanh's derivative": bug(
        "derivative of tanh is used", SMOOTH[::2], SLOPE, "slope = 1 - A[l] ** 2"
    ),
    "sigmoid's derivative": bug(
        "derivative of sigmoid is used", ANY[3:] + SMOOTH[1:2], SLOPE, "slope = A[l] * (1 - A[l])"
    ),
    "relu's derivative": bug("derivative of relu is used", SMOOTH, SLOPE, "slope = Z[l - 1] > 0"),
    "no derivative": bug("left out", ANY, SLOPE, "slope = 1"),
    "no derivative in one layer": bug("left out", SQUARE[::2], SLOPE, f"{SLOPE} if l == 2 else 1"),
    "no output derivative": bug(
        "left out", ["3-4-1 tanh mse sgd sigmoid", MSE[2]], " * D[OUTPUT](z)", ""
    ),
    "output derivative twice": bug(
        "correct for MSE", BINARY, ERROR, f"{ERROR} * A[-1] * (1 - A[-1])"
    ),
    "a for z": bug(
        "taken of the output a",
        [*SMOOTH, "3-4-2 silu mse sgd"],
        SLOPE,
        "slope = D[KINDS[l - 1]](A[l])",
    ),
    "z for a": bug("taken of the input z", SMOOTH[::2], SLOPE, "slope = Z[l - 1] * (1 - Z[l - 1])"),
    "updated first": bug("updated before", ANY, "old.T", "W[l].T"),
    "bias as one number": bug("one number", ANY, DB, "db = delta.sum() / n"),
    "bias averaged twice": bug("averaged twice", ANY, DB, "db = delta.mean(axis=0) / n"),
    "bias averaged, weights summed": bug("averaged while", ANY, DW, "dW = A[l].T @ delta"),
    "bias constant": bug("is a constant", ANY, DB, "db = 1"),
    "bias never updated": bug("never updated", ANY, "B[l] = optimizer", "optimizer"),
    "softmax's axis": bug("wrong axis", CLASSES, "CLASS_AXIS = 1", "CLASS_AXIS = 0"),
    "softmax's diagonal": bug(
        r"p\(1 - p\)", CLASSES, ERROR, "delta = -y / A[-1] * A[-1] * (1 - A[-1])"
    ),
    "softmax's diagonal on p - y": bug(
        r"p\(1 - p\)", CLASSES, ERROR, f"{ERROR} * A[-1] * (1 - A[-1])"
    ),
    "not transposed": bug(
        "not transposed", SQUARE, "old.T", "(old if len(old) == len(old.T) else old.T)"
    ),
    "no update": bug("Nothing is ever", ANY, "return w - LR * DECAY * w - LR * step", "return w"),
    "wrong sign": bug("wrong sign", ANY, "- LR * step", "+ LR * step"),
    "no correction": bug("correction is missing[.]", ADAM, HATS, "m_hat, v_hat = m, v"),
    "no power": bug("lacks the power", ADAM, "**self.t", ""),
    "correction stored": bug("stored back", ADAM, HATS, f"m, v = {HATS}"),
    "counter for each tensor": bug(
        "for each tensor",
        ADAM,
        "optimizer.t += 1",
        "pass",
        "        step = g\n",
        "        self.t += 1\n",
    ),
    "Nesterov twice": bug("applied twice", NESTEROV, *AHEAD),
    "Nesterov twice in the step": bug(
        "applied twice", NESTEROV, NESTEROV_STEP, "step = g + mu * (g + mu * m)"
    ),
    "activation twice": bug(
        "applied twice", CLASSES + BINARY, ERROR, "delta = output_error(0, F[OUTPUT](A[-1]), y)"
    ),
    "no zero_grad": bug(
        "zero_grad",
        ANY,
        "        step = g\n",
        "        step = g = self.m[-i - 1] = g + self.m.get(-i - 1, 0)\n",
    ),
    "broadcast": bug(
        "broadcast",
        ["3-4-1 tanh mse sgd", "4-1 relu mse adam"],
        ERROR,
        "delta = 2 * (A[-1] - y[:, 0]).mean(axis=1, keepdims=True)",
    ),
}

# Faults that the catalogue lacks, with the phase and layer at which each starts.
UNLISTED = {
    "slope squared": bug("gradient dense0", SMOOTH[::2], SLOPE, f"{SLOPE} ** 2"),
    "units reversed": bug("gradient dense0", SMOOTH[::2], "old.T", "old.T[:, ::-1]"),
    "last row lost": bug("gradient", ANY, DW, "dW = A[l][:-1].T @ delta[:-1] / n"),
    "input for output": bug("gradient dense1", SMOOTH[::2], DW, "dW = ([x] + Z)[l].T @ delta / n"),
    "capped": bug("", ["3-5-1 relu mse sgd"], "lambda z: z * (z > 0)", "lambda z: z.clip(0, 6)"),
    "largest square": bug(
        "update", ADAM, "b2 * v + (1 - b2) * g * g", "np.maximum(v, b2 * v + (1 - b2) * g * g)"
    ),
    "no root": bug("", ADAM, "np.sqrt(v_hat)", "v_hat"),
    "velocity squared": bug("update", MOMENTUM, "mu * m + g", "mu * m * m + g"),
    "slope off by 1e-4": bug("gradient dense0", SMOOTH[::2], SLOPE, f"{SLOPE} + 1e-4"),
    "slope off by 1e-8": bug("gradient dense0", SMOOTH[:1], SLOPE, f"{SLOPE} + 1e-8"),
}

STEP, START = "- LR * step", "        optimizer.t += 1\n"
STATEFUL = [MOMENTUM[1], ADAM[1], RMSPROP[0], NESTEROV[2]]


def at_start_of_step(code):
    """Return an edit that runs some code before each step. `done` counts the earlier steps."""
    return (
        START,
        f"        done += 1\n        {code}\n{START}",
        "    for x, y in",
        "    done = -1\n    for x, y in",
    )


# Faults that only a long run or a large batch shows.
LATE_FAULTS = {
    "ascends": bug(
        "From step 5, the update has the wrong sign",
        ANY,
        STEP,
        f"{STEP} * (1 if self.t < 5 else -1)",
    ),
    "ascends late": bug(
        "From step 150, the update has the wrong",
        ANY,
        STEP,
        f"{STEP} * (1 if self.t < 150 else -1)",
    ),
    "gradient negated": bug(
        "From step 21, the (gradient|update) has the wrong",
        STATEFUL,
        "        step = g\n",
        "        step = g = g if self.t < 21 else -g\n",
    ),
    "stops": bug(
        "From step 101, the weights are no longer", ANY, STEP, f"{STEP} * (self.t <= 100)"
    ),
    "rate drops": bug(
        "changes at step 31, from 0.01 to 0.001[.]", ADAM, STEP, f"{STEP} * 0.1 ** (self.t > 30)"
    ),
    "rate halves": bug("rate changes at step 2,", ANY, STEP, f"{STEP} / 2 ** (self.t - 1)"),
    "new optimizer": bug(
        "state is reset before step 11, and again every 10 steps",
        STATEFUL,
        *at_start_of_step("if done % 10 == 0: optimizer = Optimizer()"),
    ),
    "moments cleared": bug(
        "moments, but not its step count, are reset before step 41[.]",
        ADAM,
        *at_start_of_step("if done == 40: optimizer.m, optimizer.v = {}, {}"),
    ),
    "first 4 rows": bug("first 4 rows", ANY, *at_start_of_step("x, y = x[:4], y[:4]")),
    "first 8 rows": bug("first 8 rows", ANY, *at_start_of_step("x, y = x[:8], y[:8]")),
    "first 128 rows": bug("first 128 rows", ANY, *at_start_of_step("x, y = x[:128], y[:128]")),
    "last 50 rows": bug("last 50 rows", ANY, *at_start_of_step("x, y = x[-50:], y[-50:]")),
    "divisor capped": bug("as if it had only 32 rows", ANY, "n = len(x)", "n = min(len(x), 32)"),
    "split": convention(
        "more than 64 rows is split",
        ANY,
        "in batches:",
        "in [(x[i:i + 64], y[i:i + 64]) for x, y in batches for i in range(0, len(x), 64)]:",
    ),
}

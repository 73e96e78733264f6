"""Recurrent layers, and backpropagation through time.

A batch of sequences is a matrix, (tokens, width), in which `x[step]` holds the tokens at one
position: see `texts.py`. Texts that have ended drop out, so a step works on the first `n` states.

What the inputs add to the gates doesn't depend on the state, so one product before the loop gives
it for all the steps. Likewise, one product after the backward loop sums a gradient over the steps.
"""

import numpy as np

from lockstep_spec import Array
from scratch_impl.activations import sigmoid
from scratch_impl.base import Layer


class LSTM(Layer):
    """Long short-term memory, with a cell state c and a hidden state h, which is the output.

    Each step computes an input gate i, a forget gate f, a candidate g and an output gate o from
    z = x W + b + h U. Then c becomes f * c + i * g, and h becomes o * tanh(c).
    """

    def forward(self, x: Array) -> Array:
        W, U = self.weights["input_weight"], self.weights["recurrent_weight"]
        from_input = x @ W + self.weights["bias"]  # (tokens, 4 * units)
        h = c = np.zeros((self.context.texts.count, self.spec.units), x.dtype)
        self.x, self.saved, outputs = x, [], []
        for step in self.context.texts.steps:
            n = step.stop - step.start
            h_before, c_before = h[:n], c[:n]
            z = split_gates(from_input[step] + h_before @ U, 4)
            (i, f, _, o), g = sigmoid(z), np.tanh(z[2])
            c = f * c_before + i * g
            tanh_c = np.tanh(c)
            h = o * tanh_c
            self.saved.append((step, h_before, c_before, i, f, g, o, tanh_c))
            outputs.append(h)
        return np.vstack(outputs)

    def backward(self, d_output: Array) -> Array:
        W, U = self.weights["input_weight"], self.weights["recurrent_weight"]
        d_z = np.empty((len(d_output), W.shape[1]), W.dtype)
        all_h_before = np.empty_like(d_output)
        # What the later steps pass back. At a text's last token there is nothing yet.
        d_h_later, d_c_later = np.zeros((2, self.context.texts.count, self.spec.units), W.dtype)
        for step, h_before, c_before, i, f, g, o, tanh_c in reversed(self.saved):
            n = step.stop - step.start
            d_h = d_output[step] + d_h_later[:n]  # h is both an output and the next step's state
            d_c = d_h * o * (1 - tanh_c**2) + d_c_later[:n]
            d_z_i = d_c * g * i * (1 - i)
            d_z_f = d_c * c_before * f * (1 - f)
            d_z_g = d_c * i * (1 - g**2)
            d_z_o = d_h * tanh_c * o * (1 - o)
            d_z[step] = np.concatenate([d_z_i, d_z_f, d_z_g, d_z_o], axis=1)
            d_h_later[:n] = d_z[step] @ U.T
            d_c_later[:n] = d_c * f
            all_h_before[step] = h_before
        self.gradients["input_weight"] = self.x.T @ d_z
        self.gradients["recurrent_weight"] = all_h_before.T @ d_z
        self.gradients["bias"] = d_z.sum(axis=0)
        return d_z @ W.T


class GRU(Layer):
    """A gated recurrent unit, with a hidden state h, which is the output.

    Each step splits p = x W + b and q = h U + e into three parts. The reset gate is
    r = sigmoid(p_r + q_r), the update gate is u = sigmoid(p_u + q_u), and the candidate is
    g = tanh(p_g + r * q_g). Then h becomes u * h + (1 - u) * g.
    """

    def forward(self, x: Array) -> Array:
        W, U = self.weights["input_weight"], self.weights["recurrent_weight"]
        p = x @ W + self.weights["input_bias"]  # (tokens, 3 * units)
        h = np.zeros((self.context.texts.count, self.spec.units), x.dtype)
        self.x, self.saved, outputs = x, [], []
        for step in self.context.texts.steps:
            h_before = h[: step.stop - step.start]
            p_r, p_u, p_g = split_gates(p[step], 3)
            q_r, q_u, q_g = split_gates(h_before @ U + self.weights["recurrent_bias"], 3)
            r, u = sigmoid(p_r + q_r), sigmoid(p_u + q_u)
            g = np.tanh(p_g + r * q_g)
            h = u * h_before + (1 - u) * g
            self.saved.append((step, h_before, r, u, g, q_g))
            outputs.append(h)
        return np.vstack(outputs)

    def backward(self, d_output: Array) -> Array:
        W, U = self.weights["input_weight"], self.weights["recurrent_weight"]
        d_p, d_q = np.empty((2, len(d_output), W.shape[1]), W.dtype)
        all_h_before = np.empty_like(d_output)
        d_h_later = np.zeros((self.context.texts.count, self.spec.units), W.dtype)
        for step, h_before, r, u, g, q_g in reversed(self.saved):
            n = step.stop - step.start
            d_h = d_h_later[:n] + d_output[step]
            d_p_g = d_h * (1 - u) * (1 - g**2)
            d_p_u = d_h * (h_before - g) * u * (1 - u)
            d_p_r = d_p_g * q_g * r * (1 - r)
            d_p[step] = np.concatenate([d_p_r, d_p_u, d_p_g], axis=1)
            d_q[step] = np.concatenate([d_p_r, d_p_u, d_p_g * r], axis=1)
            d_h_later[:n] = d_h * u + d_q[step] @ U.T  # directly, and through the three gates
            all_h_before[step] = h_before
        self.gradients["input_weight"] = self.x.T @ d_p
        self.gradients["input_bias"] = d_p.sum(axis=0)
        self.gradients["recurrent_weight"] = all_h_before.T @ d_q
        self.gradients["recurrent_bias"] = d_q.sum(axis=0)
        return d_p @ W.T


def split_gates(z: Array, gates: int) -> Array:
    """Turn (rows, gates * units) into (gates, rows, units)."""
    return z.reshape(len(z), gates, -1).swapaxes(0, 1).copy()

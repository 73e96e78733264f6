"""The reference's optimizers. By default they use PyTorch's formulas."""

import numpy as np

from lockstep.check.handwritten.backpropagation import Key
from lockstep.check.handwritten.catalogue.update import (
    BIAS_CORRECTION,
    EPS_PLACEMENT,
    NESTEROV_FORM,
    STEP_COUNT,
    NesterovForm,
)
from lockstep.check.handwritten.config import ReferenceConfig
from lockstep_spec import Array

Moments = tuple[Array | float, Array | float]  # the velocity or running mean, and the mean square


class Optimizer:
    def __init__(self, config: ReferenceConfig) -> None:
        self.config = config
        self.lr = self.decay_lr = config.lr  # a fault may change either during a run
        form = config.nesterov_form
        self.nesterov = NESTEROV_FORM[form].formula if form else NesterovForm()
        self.moments: dict[Key, Moments] = {}
        self.step_count = 0

    def look_ahead(self, key: Key, w: Array) -> Array:
        """Return the point to which the velocity alone would move a tensor."""
        return w - self.lr * self.config.momentum * self.moments.get(key, (0, 0))[0]

    def updated(self, key: Key, w: Array, g: Array) -> tuple[Array, Moments]:
        """Return a tensor and its moments after a step with gradient `g`, without storing them."""
        config, layer = self.config, self.config.layers[key[0]]
        m, v = self.moments.get(key, (0.0, 0.0))
        direction = g
        if config.optimizer in ("momentum", "nesterov"):
            direction = m = config.momentum * m + g
            if self.nesterov.direction:
                direction = self.nesterov.direction(config.momentum, m, g)
            elif config.optimizer == "nesterov":
                direction = config.momentum * m + g
        elif config.optimizer == "rmsprop":
            v = config.rho * v + (1 - config.rho) * g**2
            direction = g / self._denominator(v, 1)
        elif config.optimizer == "adam":
            m = config.beta1 * m + (1 - config.beta1) * g
            v = config.beta2 * v + (1 - config.beta2) * g**2
            m_correction, v_correction = self._bias_corrections(key)
            direction = m / m_correction / self._denominator(v, v_correction)
            if config.bias_correction == "stored":
                m, v = m / m_correction, v / v_correction
        if decay := layer.decay if key[1] == "weight" else layer.decay_bias:
            w = w * (1 - self.decay_lr * decay)
        return w - self.lr * direction, (m, v)

    def _denominator(self, v: Array | float, correction: float) -> Array:
        placement, eps = self.config.eps_placement, self.config.eps
        if placement:
            return EPS_PLACEMENT[placement].formula(v, correction, eps)
        return np.sqrt(v / correction) + eps

    def _bias_corrections(self, key: Key) -> tuple[float, float]:
        config, t = self.config, self.step_count
        if config.step_count:
            is_bias = key[1] == "bias"
            t = STEP_COUNT[config.step_count].formula(t, key[0], is_bias, len(config.layers))
        if config.bias_correction:
            return BIAS_CORRECTION[config.bias_correction].formula(config.beta1, config.beta2, t)
        return 1 - config.beta1**t, 1 - config.beta2**t

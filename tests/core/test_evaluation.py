"""The loss that every implementation is scored by."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import log_loss

from lockstep.core.evaluation import mean_loss


def test_the_cross_entropies_match_scikit_learn():
    logits, y = np.random.default_rng(0).normal(size=(30, 3)), np.eye(3)[np.arange(30) % 3]
    assert mean_loss("crossentropy", logits, y) == pytest.approx(log_loss(y, softmax(logits, 1)))
    binary = mean_loss("binary_crossentropy", logits[:, :1], y[:, :1])
    assert binary == pytest.approx(log_loss(y[:, 0], expit(logits[:, 0])))


def test_a_tiny_binary_loss_is_not_rounded_to_zero():
    """Otherwise the validation loss of separable data would stop falling, and so stop training."""
    loss = mean_loss("binary_crossentropy", np.array([[50.0], [-50.0]]), np.array([[1.0], [0.0]]))
    assert loss == pytest.approx(np.exp(-50), rel=1e-12, abs=0)

"""Tests of `scratch_impl.Model`, used without the rest of Lockstep."""

import re
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT

from scratch_impl import Model

X = np.random.default_rng(0).normal(size=(60, 2))


@pytest.mark.slow
def test_the_example_in_the_docs_needs_only_numpy():
    page = (ROOT / "docs/backpropagation.md").read_text(encoding="utf-8")
    [example] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(example.splitlines()) <= 10
    checks = (
        "assert model.predict(x).round(2).tolist() == [[0], [1], [1], [0]]\n"
        "new = {name.partition('.')[0] for name in sys.modules.keys() - before}\n"
        "new = {name for name in new - sys.stdlib_module_names if 'cython' not in name}\n"
        "assert new == {'numpy', 'lockstep_spec', 'scratch_impl'}, new"
    )
    program = f"import sys; before = set(sys.modules)\n{example}{checks}"
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)


def test_one_dimensional_inputs_and_targets_fit_a_line():
    model, x = Model([1, 1], optimizer="sgd"), np.linspace(-1, 1, 20)
    model.fit(x, 3 * x + 2, epochs=300, rate=0.1)
    assert model.predict([0, 10]).ravel() == pytest.approx([2, 32])


def test_class_numbers_train_like_one_hot_rows():
    classes = np.digitize(X[:, 0], [-0.5, 0.5])
    options = {"loss": "crossentropy", "norm": "batch", "dropout": 0.1, "l2": 1e-4}
    a, b = (Model([2, 16, 3], **options) for _ in range(2))
    assert a.fit(X, classes) == b.fit(X, np.eye(3)[classes])
    assert a.predict(X).sum(axis=1) == pytest.approx(1)
    assert np.mean(a.predict(X).argmax(axis=1) == classes) > 0.9


@pytest.mark.parametrize("norm", ["none", "batch", "layer"])
def test_a_hidden_layer_may_have_one_unit(norm):
    losses = Model([2, 1, 1], "tanh", norm=norm).fit(X, X[:, 0] + 1, epochs=20)
    assert losses[-1] < losses[0]


def test_weights_are_changed_in_place_and_never_silently_replaced():
    model = Model([2, 1])
    with pytest.raises(TypeError):
        model.weights["dense0.weight"] = np.ones((2, 1))
    model.weights["dense0.weight"][...] = 1
    assert model.predict([[2, 3]]) == 5


def test_a_second_fit_continues_the_first():
    once, twice = (Model([2, 4, 1], dropout=0.2) for _ in range(2))
    with pytest.raises(TypeError):  # a failed call must not change the model
        twice.fit(X, X[:, 0], epochs=1e2)
    assert once.fit(X, X[:, 0], 5) == twice.fit(X, X[:, 0], 2) + twice.fit(X, X[:, 0], 3)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: Model([2, 3, 1], "rleu"), "Choose from: linear"),
        (lambda: Model([2, 1], loss="bce"), "Choose from: binary_crossentropy"),
        (lambda: Model([2, 3, 1], ["relu", "sigmoid"]), "one for each hidden layer"),
        (lambda: Model([2, 1], "sigmoid"), "For a sigmoid output, choose"),
        (lambda: Model([2, 1], l2=-1), "negative"),
        (lambda: Model([2, 1]).fit(X, X[:, 0], epochs=-5), "above 0"),
        (lambda: Model([2]), "inputs and the outputs"),
        (lambda: Model([2, 1], loss="crossentropy"), 'choose loss="binary_crossentropy"'),
        (lambda: Model([2, 1]).fit(X.T, X[:, 0]), r"shape \(rows, 2\), but has \(2, 60\)"),
        (lambda: Model([2, 1]).fit(X, X[1:, 0]), "x has 60 rows, but y has 59"),
        (lambda: Model([2, 1]).fit(X * np.nan, X[:, 0]), "NaN"),
        (lambda: Model([2, 1]).fit(X, X[:, 0], batch_size=-1), "at least 1"),
        (lambda: Model([2, 1], loss="binary_crossentropy").fit(X, [1, -1] * 30), "from 0 to 1"),
        (lambda: Model([2, 3], loss="crossentropy").fit(X, [1, 2, 3] * 20), "2, but contains 3"),
        (lambda: Model([2, 3], loss="crossentropy").fit(X, np.ones((60, 3))), "add up to 1"),
        (lambda: Model([2, 1]).predict(X[:0]), "at least one row"),
        (lambda: Model([2, 3, 1], norm="batch").fit(X, X[:, 0], batch_size=1), "at least 2 rows"),
    ],
)
def test_bad_input_gets_a_clear_error(use, message):
    with pytest.raises(ValueError, match=message):
        use()

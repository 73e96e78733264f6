"""What `check` can tell about dropout and noise, whose random numbers it replaces."""

import pytest
from ports.planting import assert_exactly
from ports.unusual_flax import ROWS, SERIES, in_linen, in_nnx, in_torch, with_key
from ports.unusual_parts import ROW, keras_call, keras_chain, torch_call, torch_chain
from support import by_default_only

pytestmark = pytest.mark.slow
LONG = pytest.mark.long

SAME_KEY = "same random key at every step"
ONE_DRAW = "b.py draws it once for the whole batch"
DROPOUT = in_torch("nn.Linear(4, 3)", "F.dropout(m[0](x), 0.3, m.training)", ROWS)
NOISE = in_torch("nn.Linear(4, 3)", "m[0](x) + torch.randn(7, 3)", ROWS)
NNX_LAYERS = "nnx.Linear(4, 3, @), nnx.Dropout(0.3, @)"
ATTENTION = "nn.SelfAttention(2, dropout_rate=0.3, deterministic=not train)(x, dropout_rng={})"
TWO_DROPOUTS = "nn.Dropout(0.3)(nn.Dropout(0.2)(nn.Dense(3)(x), not train, rng={}), not train)"


def linen_dropout(settings="", key="None"):
    return in_linen(f"nn.Dropout(0.3, {settings})(nn.Dense(3)(x), not train, rng={key})")


def linen_noise(shape):
    return in_linen(f"nn.Dense(3)(x) + jax.random.normal(self.make_rng('noise'), {shape})")


def two_dropouts_in_a_step(key):
    step = with_key("state.key").in_flax.partition("def build(): return Net()")[2]
    return in_linen(TWO_DROPOUTS.format(key)) + step


def attention(key):
    return in_linen(ATTENTION.format(key)) + f"def inputs(rng): return {SERIES}"


CASES = {
    "constant key in Linen": ([DROPOUT, linen_dropout(key="jax.random.key(0)")], [SAME_KEY]),
    "given key in Linen": ([DROPOUT, linen_dropout(key="self.make_rng('other')")], []),
    "constant key in NNX": (
        [DROPOUT, in_nnx(NNX_LAYERS, "m[1](m[0](x), rngs=nnx.Rngs(0))")],
        [SAME_KEY],
    ),
    "own key in NNX": ([DROPOUT, in_nnx(NNX_LAYERS, "m[1](m[0](x))")], []),
    "constant key in attention": ([attention("jax.random.key(0)")], [SAME_KEY]),
    "given key in attention": ([attention("None")], []),
    "one of two keys in a step": (
        [two_dropouts_in_a_step("jax.random.key(0)") + f"def inputs(rng): return {ROWS}"],
        [SAME_KEY],
    ),
    "one mask for the batch in Flax": (
        [DROPOUT, linen_dropout("broadcast_dims=(0,)")],
        ["the same entries for every example in b.py.*broadcast_dims"],
    ),
    "one mask for the batch in Keras": (
        [
            torch_chain(ROW, "Linear(4, 3), Dropout(0.3)"),
            keras_chain(ROW, "Dense(3), Dropout(0.3, noise_shape=(1, 3))"),
        ],
        ["the same entries for every example in b.py"],
    ),
    "one draw in Flax": ([NOISE, linen_noise((3,))], [ONE_DRAW]),
    "one draw in PyTorch": (
        [keras_call("x + keras.random.normal(ops.shape(x))"), torch_call("x + torch.randn(5)")],
        [ONE_DRAW],
    ),
    "one draw in Keras": (
        [torch_call("x + torch.randn_like(x)"), keras_call("x + keras.random.normal((5,))")],
        [ONE_DRAW],
    ),
}


@pytest.mark.parametrize("name", by_default_only(["constant key in Linen"], CASES))
def test_only_repeated_random_numbers_are_a_bug(name, check_texts):
    texts, patterns = CASES[name]
    report = check_texts(*texts)
    assert_exactly(report, patterns)
    assert not any("gets a new key" in note for note in report.notes), report


@LONG
def test_the_report_says_that_noise_was_replaced(check_texts):
    report = check_texts(NOISE, linen_noise((7, 3)))
    assert report.verdict == "match", report
    assert "Normal noise was replaced by a constant" in " ".join(report.covered)


@LONG
def test_a_dropout_that_has_no_key_is_noted(check_texts):
    report = check_texts(DROPOUT, in_nnx("nnx.Linear(4, 3, @), nnx.Dropout(0.3)", "m[1](m[0](x))"))
    assert "not checked that the dropout of b.py gets a new key" in " ".join(report.notes), report

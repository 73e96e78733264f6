"""The correct pairs that have a Flax side, and faults to plant in that side."""

from itertools import permutations

import pytest

from ports.planting import KERAS, PAIRS, TORCH, Fault

LINEN, NNX = "in_linen", "in_nnx"


def flax_pairs(always):
    """Every two files of a model, in both orders, of which one is Flax's. Most are long tests."""
    cases = []
    for folder in sorted(PAIRS.iterdir()):
        for files in permutations(sorted(folder.glob("in_*.py")), 2):
            if {LINEN, NNX} & {file.stem for file in files}:
                name = "-".join([folder.name, *(file.stem[3:] for file in files)])
                marks = [pytest.mark.long] * (name != always)
                cases.append(pytest.param(list(files), id=name, marks=marks))
    return cases


def fault(file, old, new, layer, cause, kind="bug", beside=TORCH):
    pair, name = file.split("/")
    return Fault(pair, f"in_{name}", [(old, new)], (layer,) if layer else (), cause, kind, beside)


RESNET, CNN, VIT = "resnet/linen", "strided_cnn/nnx", "vision_transformer/linen"
ENCODER, GRU, LSTM = "text_encoder/nnx", "clipped_gru/linen", "stacked_lstm/nnx"
SGD = "optax.sgd(0.01, momentum=0.9)"
FLAX_FAULTS = {
    # Flax's defaults
    "same_padding": fault(RESNET, ", padding=1", "", "Block_1/Conv_0", '"SAME".*padding=..1, 1.'),
    "tanh_gelu": fault(VIT, ", approximate=False", "", "block/widen", "tanh appr", "convention"),
    "tanh_gelu_beside_keras": fault(
        VIT, ", approximate=False", "", "block/widen", "approximate=False", "convention", KERAS
    ),
    "layer_norm_eps": fault(
        ENCODER,
        "a = nnx.LayerNorm(12, epsilon=1e-5,",
        "a = nnx.LayerNorm(12,",
        "blocks.norm_a",
        "epsilon=1e-05",
        "convention",
    ),
    "batch_norm_momentum": fault(
        RESNET, "train, momentum=0.9", "train", "BatchNorm_0", "use momentum=0.9", "convention"
    ),
    "batch_norm_eps": fault(
        CNN, "epsilon=1e-3, ", "", "norm", "epsilon=0.001", "convention", KERAS
    ),
    "leaky_slope": fault(CNN, ", 0.3)", ")", "norm", "negative_slope=0.3", "convention", KERAS),
    "adamw_decay": fault(
        ENCODER, ", weight_decay=0.004", "", None, r"adamw\(weight_decay=0.004", "convention", KERAS
    ),
    # The network
    "pytorch_momentum": fault(
        RESNET, "train, momentum=0.9", "train, momentum=0.1", "BatchNorm_0", "momentum=0.9"
    ),
    "norm_left_in_training": fault(
        RESNET, "=not train", "=False", "BatchNorm_0", "running statistics"
    ),
    "missing_residual": fault(
        VIT, "return x + nn", "return nn", "block/narrow", "missing a residual"
    ),
    "missing_bias": fault(
        VIT, "Dense(24,", "Dense(24, use_bias=False,", "block/widen", "use_bias=True"
    ),
    "head_count": fault(VIT, "Attention(2,", "Attention(4,", "block/attention", "num_heads=2"),
    "inverted_mask": fault(ENCODER, "== 1", "== 0", "blocks.attention", "inverted"),
    "other_pooling": fault(CNN, "max_pool", "avg_pool", "wide", "max pooling"),
    "pool_without_stride": fault(
        "unet_transposed/linen",
        "(2, 2), (2, 2)), 8",
        "(3, 3), (2, 2), 'SAME'), 8",
        "GroupNorm_0",
        "window of 2",
    ),
    "other_activation": fault(GRU, "nn.tanh", "nn.relu", "head/layers_0", "applies tanh"),
    "softmax_twice": fault(
        GRU,
        "return self.head(last)",
        "return nn.softmax(self.head(last))",
        None,
        "softmax is applied twice",
    ),
    "reversed_rnn": fault(
        LSTM,
        "(4, 12, rngs=rngs))",
        "(4, 12, rngs=rngs), reverse=True, keep_order=True)",
        "lower",
        "reverse=False",
    ),
    "extra_dropout": fault(
        VIT,
        "(nn.gelu(y, approximate=False))",
        "(nn.Dropout(0.2)(nn.gelu(y, False), False))",
        "block/Dropout_0",
        "dropout",
    ),
    "stopped_gradient": fault(
        GRU, "head(last)", "head(jax.lax.stop_gradient(last))", "gru", "stops the gradient"
    ),
    # Training
    "learning_rate": fault(CNN, "sgd(0.01", "sgd(0.02", None, "learning_rate=0.01"),
    "no_nesterov": fault(RESNET, ", nesterov=True", "", None, "nesterov=True"),
    "other_optimizer": fault(CNN, SGD, "optax.adam(0.01)", None, "use SGD"),
    "unknown_optimizer": fault(
        CNN, SGD, "optax.lion(0.01, weight_decay=0)", None, "SGD in in_torch.py, and lion"
    ),
    "ascent": fault(CNN, SGD, "optax.chain(optax.trace(0.9), optax.scale(0.01))", None, "ascent"),
    "decay_after_the_rate": fault(
        CNN, SGD, f"optax.chain({SGD}, optax.add_decayed_weights(1e-4))", None, "weights grow"
    ),
    "accumulation": fault(CNN, SGD, f"optax.MultiSteps({SGD}, 2)", None, "remove optax.MultiSteps"),
    "injected_momentum": fault(
        CNN, SGD, "optax.inject_hyperparams(optax.sgd)(lambda _: 0.01, 0.8)", None, "momentum=0.9"
    ),
    "frozen_layer": fault(
        CNN,
        SGD,
        f"optax.partition({{True: optax.set_to_zero(), False: {SGD}}}, "
        "lambda p: type(p)({k: k == 'wide' for k in p}))",
        "wide",
        "frozen",
    ),
    "clipping_limit": fault(GRU, "norm(0.1)", "norm(0.2)", None, r"clip_by_global_norm\(0.1\)"),
    "schedule": fault(VIT, "20, 0.5", "10, 0.5", None, "another schedule"),
    "half_loss": fault(LSTM, "squared_error", "l2_loss", None, "l2_loss is half"),
    "summed_loss": fault(GRU, "-jnp.mean(", "-jnp.sum(", None, "summed over the rows"),
    "unmasked_decay": fault("tabular_embeddings/linen", ", is_kernel)", ")", None, "a mask"),
    "penalty_in_own_step": fault(
        "tabular_embeddings/nnx", "0.01 * pen", "0.02 * pen", None, "L2 penalty of 0.02"
    ),
    "step_in_evaluation_mode": fault(
        RESNET, "(variables, x,", "(variables, x, False,", None, "evaluation mode"
    ),
    "statistics_are_not_kept": fault(
        RESNET, ', batch_stats=changed["batch_stats"]', "", "BatchNorm_0", "throws away"
    ),
    "state_is_not_kept": fault(
        RESNET,
        "return state.apply_gradients(grads=gradients,",
        "return state.replace(params=state.apply_gradients(grads=gradients).params,",
        None,
        "state is reset at every step",
    ),
}

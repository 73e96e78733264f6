"""The sentences about two paired layers whose settings or weights differ."""

from functools import partial
from typing import Any

import numpy as np

from lockstep.check.frameworks.wording import for_framework
from lockstep.check.graph.graph import RECURRENT, Graph, Node
from lockstep.check.graph.layers import PAD_MODES
from lockstep.check.graph.tolerance import is_close
from lockstep.check.ports.matching.difference import Difference
from lockstep.check.ports.matching.state import State
from lockstep.check.report import Finding
from lockstep.core import keras_defaults

KIND_NAMES = {
    "dense": "dense layer",
    "conv": "convolution",
    "conv_transpose": "transposed convolution",
    "embedding": "embedding",
    "batch_norm": "BatchNorm",
    "layer_norm": "LayerNorm",
    "group_norm": "GroupNorm",
    "rms_norm": "RMSNorm",
    "rnn": "simple RNN",
    "lstm": "LSTM",
    "gru": "GRU",
}
FLAX_SAME = (
    'Flax\'s "SAME", which is its default, pads just enough for the stride, and puts an odd cell '
    "after the input."
)
OPTIONAL_WEIGHTS = ("scale", "bias", "candidate_bias", "recurrent_candidate_bias")
DEFAULT_EPS = {  # in Keras, in PyTorch and in Flax
    "batch_norm": (keras_defaults.NORM_EPS, 1e-5, 1e-5),
    "layer_norm": (keras_defaults.NORM_EPS, 1e-5, 1e-6),
    "group_norm": (keras_defaults.NORM_EPS, 1e-5, 1e-6),
    "rms_norm": (1e-6, float(np.finfo(np.float32).eps), 1e-6),
}
# A setting's title, and its argument in Keras, in PyTorch and in Flax.
PLAIN_SETTINGS = {
    "stride": ("The stride", "strides", "stride", "strides"),
    "dilation": ("The dilation", "dilation_rate", "dilation", "kernel_dilation"),
    "groups": ("The number of groups", "groups", "num_groups", "num_groups"),
    "max_norm": (
        "The embedding's max_norm",
        "a rescaling of its outputs like max_norm",
        "max_norm",
        "a rescaling of its outputs like max_norm",
    ),
    "activation": ("The activation", "activation", "nonlinearity", "activation_fn"),
}
HAS_BIAS = {
    True: (
        "has a bias",
        "use use_bias=True, or center=True in a norm",
        "use bias=True",
        "use use_bias=True",
    ),
    False: (
        "has no bias",
        "use use_bias=False, or center=False in a norm",
        "use bias=False",
        "use use_bias=False",
    ),
}
# What each of two values means, and how Keras, PyTorch and Flax are made to do that.
CHOICES: dict[str, dict[bool, tuple[str, str, str, str]]] = {
    "batch_statistics": {
        True: (
            "is in training mode, and uses the batch's statistics",
            "call it with training=True and leave it trainable, unless the other model is wrong",
            "keep it in train() mode, unless the other model is wrong",
            "use use_running_average=False in training, unless the other model is wrong",
        ),
        False: (
            "uses its running statistics",
            "don't pass training=True when predicting. To keep it so in training, freeze it",
            "keep its running statistics, and call eval() on it, even after train() if it's frozen",
            "use use_running_average=True when predicting, and also in training if it's frozen",
        ),
    },
    "reset_after": {
        True: ("applies the reset gate after the product", "use reset_after=True", "", ""),
        False: (
            "applies the reset gate before the product (reset_after=False)",
            "use reset_after=False",
            "write the cell by hand, since nn.GRU can't do that",
            "write the cell by hand, since GRUCell can't do that",
        ),
    },
    "reverse": {
        True: (
            "reads the sequence backwards",
            "use go_backwards=True",
            "flip the sequence",
            "use reverse=True",
        ),
        False: (
            "reads the sequence forwards",
            "use go_backwards=False",
            "don't reverse it",
            "use reverse=False",
        ),
    },
    "unbiased": {
        True: ("uses the unbiased variance", "divide by n - 1", "use unbiased=True", "use ddof=1"),
        False: ("uses the biased variance", "divide by n", "use unbiased=False", "use ddof=0"),
    },
    "eps_outside": {
        True: (
            "adds eps to the standard deviation",
            "use std + eps",
            "use std + eps",
            "use std + eps",
        ),
        False: (
            "adds eps to the variance",
            "use sqrt(var + eps)",
            "use (var + eps).sqrt()",
            "use sqrt(var + eps)",
        ),
    },
    "zeroes_masked": {
        True: (
            "outputs 0 at masked steps",
            "use zero_output_for_mask=True",
            "pack the sequence",
            "set the padded steps to 0",
        ),
        False: (
            "repeats its last output at masked steps",
            "use zero_output_for_mask=False",
            "leave the padded steps out of what follows, or fill them with the last output",
            "leave the padded steps out of what follows, or fill them with the last output",
        ),
    },
    "bias": HAS_BIAS,
    "candidate_bias": HAS_BIAS,
    "recurrent_candidate_bias": {
        True: (
            "has a bias inside the product with the reset gate",
            "use use_bias=True and reset_after=True",
            "use bias=True",
            "use Linen's GRUCell, or write the cell by hand, since NNX's has no such bias",
        ),
        False: (
            "has no bias inside the product with the reset gate",
            "keep the last third of its recurrent bias at 0",
            "keep the last third of bias_hh at 0",
            "keep the bias of hn at 0",
        ),
    },
    "scale": {
        True: ("has a learned scale", "use scale=True", "use affine=True", "use use_scale=True"),
        False: (
            "has no learned scale",
            "use scale=False",
            "fix its weight at 1",
            "use use_scale=False",
        ),
    },
    "mask": {
        True: (
            "masks the padded steps",
            "pass it a mask, for example with Embedding(mask_zero=True)",
            "use pack_padded_sequence, since an Embedding's padding_idx masks nothing",
            "pass seq_lengths to the RNN",
        ),
        False: (
            "reads the padding too",
            "pass it no mask",
            "don't pack the sequences",
            "pass it no seq_lengths",
        ),
    },
}


def setting(state: State, node: Node, partner: Node, name: str) -> Difference:
    """Describe a setting that differs, and say how B gets A's."""
    a, b, kind = state.a, state.b, "bug"
    what, choose = KIND_NAMES[node.kind], partial(for_framework, b.framework)
    theirs, own = (_value(each, name) for each in (partner, node))
    if name == "eps":
        cause = f"{what}'s eps is {theirs:.4g} in {a.name} and {own:.4g} in {b.name}."
        fix = f"use {choose('epsilon', 'eps', 'epsilon')}={theirs:.4g}"
        if _has_default_eps(a, partner) and _has_default_eps(b, node):
            kind, cause = "convention", f"{cause} Each is its framework's default."
        elif np.isclose(own, theirs, rtol=0.01, atol=0):
            kind, cause = "convention", f"{cause} That is too little to show in float32."
    elif name in ("padding", "padding_mode"):
        cause = f"The {what}'s padding is {_padding(partner)} in {a.name}, and "
        cause += f"{_padding(node)} in {b.name}."
        if "SAME" in (each.settings.get("padding_name") for each in (partner, node)):
            cause += f" {FLAX_SAME}"
        fix = _padding_fix(node, partner, b.framework)
    elif name in PLAIN_SETTINGS:
        title, argument = PLAIN_SETTINGS[name][0], choose(*PLAIN_SETTINGS[name][1:])
        if (name, node.kind, b.framework) == ("groups", "conv", "flax"):
            argument = "feature_group_count"
        cause = f"{title} is {theirs} in {a.name} and {own} in {b.name}."
        fix = f"use {argument}={theirs!r}"
        if name == "activation" and node.kind != "rnn" and b.framework == "torch":
            fix = "write the cell by hand, since PyTorch's always uses tanh"
        if name == "dilation" and node.settings["padding"] != partner.settings["padding"]:
            fix += f", and a padding of {_padding(partner)}"
    elif name == "gate_activation":
        cause = f"The gates' activation is {theirs} in {a.name} and {own} in {b.name}."
        fix = choose(
            f"use recurrent_activation={theirs!r}",
            "write the cell by hand",
            f"use gate_fn={theirs}",
        )
    elif name in CHOICES and theirs != own:
        meaning, fix = CHOICES[name][theirs][0], choose(*CHOICES[name][theirs][1:])
        cause = f"In {a.name} the {what} {meaning}. In {b.name} it {CHOICES[name][own][0]}."
        if name == "recurrent_candidate_bias" and (b if theirs else a).framework == "flax":
            kind, cause = "convention", f"{cause} NNX's GRUCell never has one."
    elif name == "mask":
        cause, fix = f"The {what} masks other steps than in {a.name}.", "mask just the padding"
    elif name == "initial_state":
        cause = f"The {what} starts from another state than in {a.name}."
        fix = "check which state it is given, and an LSTM's order of h and c"
    elif swaps_batch_and_time(state, node):
        cause = f"The {what} takes the batch axis for the time axis in one of the models."
        fix = choose(
            "give it (batch, time, features)",
            "check batch_first, and its input",
            "check time_major, and its input",
        )
    else:
        cause = f"The {what} gets the same numbers as in {a.name}, but along other axes."
        fix = "check its axis, and how its input is arranged. A view or a reshape moves no axis"
    topic = "surplus" if name in OPTIONAL_WEIGHTS and own else name
    return _difference(state, topic, node, partner, cause, kind, fix)


def swaps_batch_and_time(state: State, node: Node) -> bool:
    x, theirs = state.get(node.inputs[0]), state.a.values[state.partners[node].inputs[0]]
    return node.kind in RECURRENT and x is not None and is_close(theirs.swapaxes(0, 1), x)


def _value(node: Node, name: str) -> Any:
    if name in OPTIONAL_WEIGHTS:
        return name in node.weights
    return node.settings["mask"] is not None if name == "mask" else node.settings.get(name, False)


def _has_default_eps(graph: Graph, node: Node) -> bool:
    is_built_in = "eps_outside" not in node.settings
    return is_built_in and node.settings["eps"] == for_framework(
        graph.framework, *DEFAULT_EPS[node.kind]
    )


def _padding(node: Node) -> str:
    amounts = dict.fromkeys(node.settings["padding"])
    text = " and ".join(f"{before} before, {after} after" for before, after in amounts)
    mode = node.settings.get("padding_mode", "zeros")
    return f"({text})" if mode == "zeros" else f"({text}, mode {mode})"


def _padding_fix(node: Node, partner: Node, framework: str) -> str:
    amounts, mode = partner.settings["padding"], partner.settings.get("padding_mode", "zeros")
    rank, flat = len(amounts), tuple(cells for pair in reversed(amounts) for cells in pair)
    befores = tuple(before for before, _ in amounts)
    if framework == "flax":
        return _flax_padding_fix(partner)
    is_keras = framework == "keras"
    if partner.kind == "conv_transpose":
        if is_keras:
            return f'use padding="valid", followed by Cropping{rank}D({amounts})'
        if all(before >= after for before, after in amounts):
            added = tuple(before - after for before, after in amounts)
            return f"use padding={befores}, output_padding={added}"
        return f"use no padding, and crop its output with F.pad(y, {tuple(-n for n in flat)})"
    if not any(flat):
        return 'use padding="valid"' if is_keras else "use padding=0"
    if is_keras and mode == "zeros":
        argument = amounts[0] if rank == 1 else amounts
        return f'put ZeroPadding{rank}D({argument}) before it, and use padding="valid"'
    if is_keras:
        return f'pad with keras.ops.pad in the mode "{mode}", and use padding="valid"'
    if all(before == after for before, after in amounts):
        return f"use padding={befores}" + f', padding_mode="{mode}"' * (
            mode != node.settings["padding_mode"]
        )
    return f"put nn.ZeroPad{rank}d({flat}) before it, and use padding=0"


def _flax_padding_fix(partner: Node) -> str:
    settings, window = partner.settings, partner.weights["kernel"].shape[:-2]
    amounts, mode = settings["padding"], settings.get("padding_mode", "zeros")
    if partner.kind == "conv_transpose":  # Flax pads the spread-out input, and cuts nothing.
        axes = zip(window, settings["dilation"], amounts, strict=True)
        amounts = tuple(tuple((n - 1) * step - cut for cut in cuts) for n, step, cuts in axes)
    elif mode != "zeros":
        return f'pad with jnp.pad in the mode "{PAD_MODES[mode]}", and use padding="VALID"'
    elif not np.any(amounts):
        return 'use padding="VALID"'
    return f"use padding={amounts}"


def bias_before_batch_norm(state: State, node: Node, partner: Node) -> Difference:
    owner = state.b if "bias" in node.weights else state.a
    cause = (
        f"Only {owner.name} has a bias ahead of BatchNorm. The norm cancels it, and convert "
        "folds it into the running mean."
    )
    fix = "nothing has to change. The bias can be left out"
    return _difference(state, "harmless bias", node, partner, cause, "convention", fix)


def sharing(state: State, node: Node, partner: Node, other: str, sharer: Graph) -> Difference:
    a, b = state.a.name, state.b.name
    other = "another of its calls" if other == node.name else other
    if sharer is state.a:
        cause = f"In {a} this layer shares its weights with {other}. In {b} each has its own."
        fix = f"use the weights of {other} here too"
    else:
        cause = f"In {b} this layer shares its weights with {other}. In {a} each has its own."
        fix = "make a separate layer for each use"
    return _difference(state, "sharing", node, partner, cause, "bug", fix)


def other_layer(state: State, node: Node, partner: Node) -> Difference | None:
    """Describe two layers that get the same input, but differ in their kind or their size."""
    own, theirs = node.main_weight, partner.main_weight
    if node.family == "linear" and own and theirs and node.kind == partner.kind:
        is_same_output = (own.shape[:-2], own.shape[-1]) == (theirs.shape[:-2], theirs.shape[-1])
        is_same_grouping = node.settings.get("groups") == partner.settings.get("groups")
        if is_same_output and is_same_grouping and state.differences:
            return None  # Its input has another size because of an earlier difference.
    if node.family == "norm" and node.kind == partner.kind:
        if state.b.values[node.inputs[0]].size == state.a.values[partner.inputs[0]].size:
            return setting(state, node, partner, "axes")
        if state.differences:
            return None
    cause = f"{state.a.name} has {describe(partner)} here, and {state.b.name} has {describe(node)}."
    return _difference(state, "layer", node, partner, cause, "bug", f"use {describe(partner)}")


def describe(node: Node) -> str:
    """Return a layer's kind and size, with an article."""
    what, shape = KIND_NAMES[node.kind], node.main_weight.shape if node.main_weight else ()
    what = f"{'an' if node.kind in ('embedding', 'lstm', 'rms_norm') else 'a'} {what}"
    if node.kind in RECURRENT:
        return f"{what} from {shape[0]} to {node.weights['recurrent_kernel'].shape[0]} units"
    if node.kind == "embedding":
        return f"{what} of {shape[0]} ids in {shape[1]} dimensions"
    if node.kind == "dense":
        return f"{what} from {shape[0]} to {shape[1]} units"
    if node.family == "linear":
        groups = node.settings["groups"]
        filters = shape[-1] * (groups if node.kind == "conv_transpose" else 1)
        window = "x".join(map(str, shape[:-2]))
        return f"{what} of {filters} filters of size {window}" + f" in {groups} groups" * (
            groups > 1
        )
    return f"{what} of {shape[0]} features" if shape else what


def _difference(
    state: State, topic: str, node: Node, partner: Node, cause: str, kind: str, fix: str
) -> Difference:
    finding = Finding("forward", node.name, cause, kind, f"In {state.b.name}, {fix}.", node.place)
    return Difference(topic, finding, (partner,), (node,))

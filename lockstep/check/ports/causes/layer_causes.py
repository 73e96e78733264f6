"""The sentences about two paired layers whose settings or weights differ."""

from typing import Any

import numpy as np

from lockstep.check.graph.graph import RECURRENT, Graph, Node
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
DEFAULT_EPS = {"keras": keras_defaults.NORM_EPS, "torch": 1e-5}
DEFAULT_RMS_EPS = {"keras": 1e-6, "torch": float(np.finfo(np.float32).eps)}
# A setting's title, and its argument in Keras and in PyTorch.
PLAIN_SETTINGS = {
    "stride": ("The stride", "strides", "stride"),
    "dilation": ("The dilation", "dilation_rate", "dilation"),
    "groups": ("The number of groups", "groups", "num_groups"),
    "max_norm": (
        "The embedding's max_norm",
        "a rescaling of its outputs like max_norm",
        "max_norm",
    ),
    "activation": ("The activation", "activation", "nonlinearity"),
}
# What each of two values means, and how Keras and PyTorch are made to do that.
CHOICES: dict[str, dict[bool, tuple[str, str, str]]] = {
    "batch_statistics": {
        True: (
            "is in training mode, and uses the batch's statistics",
            "call it with training=True and leave it trainable, unless the other model is wrong",
            "keep it in train() mode, unless the other model is wrong",
        ),
        False: (
            "uses its running statistics",
            "don't pass training=True when predicting. To keep it so in training, freeze it",
            "keep its running statistics, and call eval() on it, even after train() if it's frozen",
        ),
    },
    "reset_after": {
        True: ("applies the reset gate after the product", "use reset_after=True", ""),
        False: (
            "applies the reset gate before the product (reset_after=False)",
            "use reset_after=False",
            "write the cell by hand, since nn.GRU can't do that",
        ),
    },
    "reverse": {
        True: ("reads the sequence backwards", "use go_backwards=True", "flip the sequence"),
        False: ("reads the sequence forwards", "use go_backwards=False", "don't reverse it"),
    },
    "unbiased": {
        True: ("uses the unbiased variance", "divide by n - 1", "use unbiased=True"),
        False: ("uses the biased variance", "divide by n", "use unbiased=False"),
    },
    "eps_outside": {
        True: ("adds eps to the standard deviation", "use std + eps", "use std + eps"),
        False: ("adds eps to the variance", "use sqrt(var + eps)", "use (var + eps).sqrt()"),
    },
    "zeroes_masked": {
        True: ("outputs 0 at masked steps", "use zero_output_for_mask=True", "pack the sequence"),
        False: (
            "repeats its last output at masked steps",
            "use zero_output_for_mask=False",
            "leave the padded steps out of what follows, or fill them with the last output",
        ),
    },
    "bias": {
        True: ("has a bias", "use use_bias=True, or center=True in a norm", "use bias=True"),
        False: ("has no bias", "use use_bias=False, or center=False in a norm", "use bias=False"),
    },
    "scale": {
        True: ("has a learned scale", "use scale=True", "use affine=True"),
        False: ("has no learned scale", "use scale=False", "fix its weight at 1"),
    },
    "mask": {
        True: (
            "masks the padded steps",
            "pass it a mask, for example with Embedding(mask_zero=True)",
            "use pack_padded_sequence, since an Embedding's padding_idx masks nothing",
        ),
        False: ("reads the padding too", "pass it no mask", "don't pack the sequences"),
    },
}


def setting(state: State, node: Node, partner: Node, name: str) -> Difference:
    """Describe a setting that differs, and say how B gets A's."""
    a, b, kind = state.a, state.b, "bug"
    what, is_keras = KIND_NAMES[node.kind], b.framework == "keras"
    theirs, own = (_value(each, name) for each in (partner, node))
    if name == "eps":
        cause = f"{what}'s eps is {theirs:.4g} in {a.name} and {own:.4g} in {b.name}."
        fix = f"use {'epsilon' if is_keras else 'eps'}={theirs:.4g}"
        if _has_default_eps(a, partner) and _has_default_eps(b, node):
            kind, cause = "convention", f"{cause} Each is its framework's default."
        elif np.isclose(own, theirs, rtol=0.01, atol=0):
            kind, cause = "convention", f"{cause} That is too little to show in float32."
    elif name in ("padding", "padding_mode"):
        cause = f"The {what}'s padding is {_padding(partner)} in {a.name}, and "
        cause += f"{_padding(node)} in {b.name}."
        fix = _padding_fix(node, partner, is_keras)
    elif name in PLAIN_SETTINGS:
        title, *arguments = PLAIN_SETTINGS[name]
        cause = f"{title} is {theirs} in {a.name} and {own} in {b.name}."
        fix = f"use {arguments[not is_keras]}={theirs!r}"
        if name == "activation" and node.kind != "rnn" and not is_keras:
            fix = "write the cell by hand, since PyTorch's always uses tanh"
        if name == "dilation" and node.settings["padding"] != partner.settings["padding"]:
            fix += f", and a padding of {_padding(partner)}"
    elif name == "gate_activation":
        cause = f"The gates' activation is {theirs} in {a.name} and {own} in {b.name}."
        fix = f"use recurrent_activation={theirs!r}" if is_keras else "write the cell by hand"
    elif name in CHOICES and theirs != own:
        meaning, *fixes = CHOICES[name][theirs]
        cause = f"In {a.name} the {what} {meaning}. In {b.name} it {CHOICES[name][own][0]}."
        fix = fixes[not is_keras]
    elif name == "mask":
        cause, fix = f"The {what} masks other steps than in {a.name}.", "mask just the padding"
    elif name == "initial_state":
        cause = f"The {what} starts from another state than in {a.name}."
        fix = "check which state it is given, and an LSTM's order of h and c"
    elif swaps_batch_and_time(state, node):
        cause = f"The {what} takes the batch axis for the time axis in one of the models."
        fix = "give it (batch, time, features)" if is_keras else "check batch_first, and its input"
    else:
        cause = f"The {what} gets the same numbers as in {a.name}, but along other axes."
        fix = "check its axis, and how its input is arranged. A view or a reshape moves no axis"
    topic = "surplus" if name in ("bias", "scale") and own else name
    return _difference(state, topic, node, partner, cause, kind, fix)


def swaps_batch_and_time(state: State, node: Node) -> bool:
    x, theirs = state.get(node.inputs[0]), state.a.values[state.partners[node].inputs[0]]
    return node.kind in RECURRENT and x is not None and is_close(theirs.swapaxes(0, 1), x)


def _value(node: Node, name: str) -> Any:
    if name in ("bias", "scale"):
        return name in node.weights
    return node.settings["mask"] is not None if name == "mask" else node.settings.get(name, False)


def _has_default_eps(graph: Graph, node: Node) -> bool:
    defaults = DEFAULT_RMS_EPS if node.kind == "rms_norm" else DEFAULT_EPS
    is_built_in = "eps_outside" not in node.settings
    return is_built_in and node.settings["eps"] == defaults.get(graph.framework)


def _padding(node: Node) -> str:
    amounts = dict.fromkeys(node.settings["padding"])
    text = " and ".join(f"{before} before, {after} after" for before, after in amounts)
    mode = node.settings.get("padding_mode", "zeros")
    return f"({text})" if mode == "zeros" else f"({text}, mode {mode})"


def _padding_fix(node: Node, partner: Node, is_keras: bool) -> str:
    amounts, mode = partner.settings["padding"], partner.settings.get("padding_mode", "zeros")
    rank, flat = len(amounts), tuple(cells for pair in reversed(amounts) for cells in pair)
    befores = tuple(before for before, _ in amounts)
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

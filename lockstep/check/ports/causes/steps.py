"""The words for an operation that `identify` has recognised, and the code that writes it."""

from typing import Any

from lockstep.check.frameworks.wording import for_framework
from lockstep.check.ports.causes.identify import Step
from lockstep.core import keras_defaults

# A name for messages, and the code in Keras, PyTorch and Flax, where the plain name is not enough.
ACTIVATIONS = {
    "gelu": ("the exact GELU", "keras.activations.gelu", "nn.GELU()", "gelu(x, approximate=False)"),
    "gelu_tanh": (
        "GELU's tanh approximation",
        "keras.ops.gelu",
        'nn.GELU(approximate="tanh")',
        "gelu(x, approximate=True)",
    ),
    "gelu_sigmoid": ("GELU's sigmoid approximation", *["x * sigmoid(1.702 * x)"] * 3),
    "hard_sigmoid": (
        "the hard sigmoid of slope 1/6",
        '"hard_sigmoid"',
        "nn.Hardsigmoid()",
        "hard_sigmoid(x)",
    ),
    "hard_sigmoid_keras_2": ("the hard sigmoid of slope 0.2", *["clip(0.2 * x + 0.5, 0, 1)"] * 3),
    "leaky_relu": (
        "leaky ReLU with a slope of {slope:g}",
        "LeakyReLU(negative_slope={slope:g})",
        "nn.LeakyReLU({slope:g})",
        "leaky_relu(x, {slope:g})",
    ),
    "elu": ("ELU", "ELU(alpha=1)", "nn.ELU(alpha=1)", "elu(x, alpha=1)"),
    "scaled_elu": (
        "ELU with an alpha of {alpha:g}",
        "ELU(alpha={alpha:g})",
        "nn.ELU({alpha:g})",
        "elu(x, alpha={alpha:g})",
    ),
}
RESIZE_SAMPLING = {
    "asymmetric": "without half-pixel centers",
    "half_pixel": "with half-pixel centers (align_corners=False)",
    "align_corners": "with align_corners=True",
}


def describe(step: Step) -> str:
    """Return a noun phrase."""
    kind, settings = step
    if kind == "activation":
        return ACTIVATIONS.get(settings["name"], [settings["name"]])[0].format(**settings)
    if kind == "pool":
        text = "{name} pooling with a window of {window} and a stride of {stride}".format(
            **settings
        )
        return text + (f", {_pool_padding(settings)}" if any(settings["padding"]) else "")
    if kind == "resize":
        mode = settings["mode"].removesuffix("_keys")
        is_usual = (mode, settings["sampling"]) == ("nearest", "asymmetric")
        sampling = "" if is_usual else f" {RESIZE_SAMPLING[settings['sampling']]}"
        cubic = {"bicubic": " (a = -0.75)", "bicubic_keys": " (a = -0.5)"}.get(settings["mode"], "")
        return f"{mode}{cubic} resizing by {settings['factor']:g}{sampling}"
    if kind == "affine":
        parts = [f"a factor of {settings['factor']:g}"] * (settings["factor"] != 1)
        return " and ".join(
            parts + [f"an offset of {settings['offset']:g}"] * bool(settings["offset"])
        )
    return {
        "noise": "normal noise with a standard deviation of {deviation:.4g}",
        "clip": "clipping to between {low:g} and {high:g}",
        "softmax": "softmax over an axis of length {length}",
        "log_softmax": "log_softmax over an axis of length {length}",
        "normalize": "scaling to unit length over an axis of length {length}",
        "flip": "a flip of an axis of length {length}",
        "add_constant": "the addition of a table whose entries are about {size:.3g} in size",
        "reduction": "the {name}"
        if "step" in settings.get("name", "")
        else "the {name} over positions",
    }[kind].format(**settings)


def _pool_padding(settings: dict[str, Any]) -> str:
    before, after = settings["padding"]
    text = f"padding of {before} before and {after} after"
    return f"{text} that counts as zeros" if settings["counts_padding"] else text


def code(step: Step, other: Step | None, framework: str) -> str:
    """Return how a framework is made to compute `step` in the place of `other`."""
    kind, settings = step
    is_keras = framework == "keras"
    if kind == "add_constant":
        return "the same table, and the same rows of it"
    if framework == "numpy":
        return describe(step)
    if "slope" in settings and other and "slope" in other.settings:
        return f"negative_slope={settings['slope']:g}"
    if kind == "activation" and settings["name"] in ACTIVATIONS:
        return for_framework(framework, *ACTIVATIONS[settings["name"]][1:]).format(**settings)
    if kind == "resize" and framework == "torch" and settings["mode"] != "bicubic_keys":
        mode, sampling = settings["mode"], settings["sampling"]
        if mode == "nearest":
            return 'mode="nearest-exact"' if sampling == "half_pixel" else 'mode="nearest"'
        return f'mode="{mode}", align_corners={sampling == "align_corners"}'
    if kind == "resize" and is_keras and settings["sampling"] != "align_corners":
        return f'interpolation="{settings["mode"].removesuffix("_keys")}"'
    if kind == "pool" and other and other.kind == "pool":
        return _pool_code(settings, other.settings, framework) or describe(step)
    return describe(step)


def _pool_code(wanted: dict[str, Any], own: dict[str, Any], framework: str) -> str | None:
    if any(wanted[key] != own[key] for key in ("name", "window", "stride")):
        return None
    (before, after), is_keras = wanted["padding"], framework == "keras"
    if is_keras and (wanted["counts_padding"] or (before and not wanted["is_same"])):
        return f'ZeroPadding of {before} on each side, and then padding="valid"'
    if is_keras:
        return 'padding="same"' if after else 'padding="valid" (as with ceil_mode=False)'
    if wanted["padding"] == own["padding"]:
        return f"count_include_pad={wanted['counts_padding']}"
    if framework == "flax":
        return f"padding={[(before, after)] * wanted['axes']}"
    return f"padding={before}, ceil_mode={after > before}"


def is_default(step: Step, framework: str, layer_type: str, beside: str) -> bool:
    """Return whether a step is what its framework computes unless it is told otherwise."""
    kind, settings = step
    if kind == "activation" and settings["name"] == "leaky_relu":
        is_layer = layer_type == "LeakyReLU"
        in_keras = (
            keras_defaults.LEAKY_RELU_LAYER_SLOPE if is_layer else keras_defaults.LEAKY_RELU_SLOPE
        )
        return bool(settings["slope"] == (in_keras if framework == "keras" else 0.01))
    if kind == "activation":
        # Keras' activation is the exact GELU, and its operation the approximation.
        in_keras_beside = "gelu" if beside == "flax" else "gelu_tanh"
        return bool(
            settings["name"] == for_framework(framework, in_keras_beside, "gelu", "gelu_tanh")
        )
    if kind == "pool":
        return bool(settings["counts_padding"] == (framework != "keras"))
    return kind == "resize" and (settings["mode"] == "bicubic_keys") == (framework != "torch")


def have_same_name(one: Step, other: Step) -> bool:
    """Return whether two steps differ only in what the frameworks have different defaults for."""

    def written(step: Step) -> dict[str, Any]:
        settings = {k: v for k, v in step.settings.items() if k not in ("slope", "counts_padding")}
        return {k: str(v).removesuffix("_tanh").removesuffix("_keys") for k, v in settings.items()}

    return one.kind == other.kind and written(one) == written(other)

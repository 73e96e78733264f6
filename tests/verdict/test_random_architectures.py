"""Random networks for images, texts and tables, in all three implementations. None may disagree."""

import random
from collections import Counter
from contextlib import suppress

import pytest
from support import as_line, trial_for, verdict_of
from tiny_data import FEW_DIGITS, colour_images, short_texts

from lockstep.core.layer_records import read_layers
from lockstep_spec import Network, Shape
from lockstep_spec.network import ShapeError
from lockstep_spec.shapes import vector
from lockstep_spec.spec import MOMENTS
from scratch_impl.activations import ACTIVATIONS
from scratch_impl.network import BUILDERS

COUNT, PART = 200, 10
COLOUR_AXES = (9, 12, 3)  # enough pixels for Keras to compile a wide convolution
# Each is the kind of data, and the model. "layers" stands for a random `model.layers`.
KINDS = [
    *[("image", "layers"), ("text", "layers")] * 2,
    *(("image", "cnn"), ("image", "resnet"), ("table", "layers")),
    *(("text", "lstm"), ("text", "gru"), ("text", "transformer")),
    *[("image", "layers"), ("text", "layers")],
]
COMMON = ["activation", "activation", "layer_norm", "dropout", "residual"]
CHOICES = {
    "image": [*COMMON, *["conv2d"] * 4, "max_pool", "max_pool", "avg_pool", "batch_norm"],
    "sequence": [*COMMON, "dense", "positions", *["lstm", "gru", "attention"] * 2],
    "vector": [*COMMON, "dense", "dense", "dense", "batch_norm"],
}
TO_A_VECTOR = {"image": ["flatten", "global_avg_pool"], "sequence": ["mean", "last"]}


class Draw(random.Random):
    """The random choices for one config."""

    def pick(self, *choices):
        return self.choice(choices)

    def width(self):
        return self.pick(1, 2, 3, 4, 6, 8, 12, 16, 18)

    def widths(self, *counts):
        return [self.width() for _ in range(self.choice(counts))]

    def layer(self, shape, depth):
        """Return an entry of `model.layers`, which may not fit this shape."""
        pick, name = self.pick, self.choice(CHOICES[shape.kind])
        if name == "residual":
            return self.block(shape, depth) if depth < 2 else self.layer(shape, depth)
        window = {"size": pick(2, 2, 3), "stride": pick("null", "null", 1, 2, 3)}
        kernel = {"kernel": pick(1, 2, 3, 3, 4, 5), "stride": pick(1, 1, 2, 3)}
        settings = {
            "activation": {"function": pick("relu", "relu", *ACTIVATIONS)},
            "dropout": {"rate": pick(0.1, 0.5)},
            "conv2d": {"filters": self.width(), "padding": pick("same", "same", "valid", 0, 1, 2)}
            | kernel,
            "attention": {"heads": pick(1, 2, 3, 4)},
            **dict.fromkeys(["max_pool", "avg_pool"], window),
            **{name: {"units": self.width()} for name in ("dense", "lstm", "gru")},
        }.get(name, {})
        return {"type": name} | {key: value for key, value in settings.items() if value != "null"}

    def block(self, shape, depth):
        """Return a residual block, with a shortcut if that is needed to keep the shapes equal."""
        body, output = self.layers(shape, self.pick(1, 2, 3), depth + 1)
        if output == shape:
            return {"type": "residual", "body": body}
        shortcut = {"type": "dense", "units": output.features}
        if shape.kind == "image":
            stride = -(-shape.axes[0] // output.axes[0])
            shortcut = {"type": "conv2d", "filters": output.features, "kernel": 1, "stride": stride}
        return {"type": "residual", "body": body, "shortcut": [shortcut]}

    def layers(self, shape, count, depth=0):
        """Return layers that fit this shape and each other, and the shape that they give."""
        entries = []
        while len(entries) < count:
            entry = self.layer(shape, depth)
            with suppress(ShapeError):
                shape = shape_after(entry, shape)
                entries.append(entry)
        return entries, shape

    def layer_list(self, shape):
        entries = []
        if shape.kind == "tokens":
            entries.append({"type": "embedding", "width": self.width()})
            shape = shape_after(entries[0], shape)
        middle, shape = self.layers(shape, self.pick(2, 3, 4, 5))
        if shape.kind == "vector":
            return middle
        reduction = self.choice(TO_A_VECTOR[shape.kind])
        head, _ = self.layers(shape_after(reduction, shape), self.pick(0, 0, 1, 2))
        return [*entries, *middle, reduction, *head]

    def family(self, name):
        pick, heads = self.pick, self.pick(1, 2, 4)
        convolutions = {"channels": self.widths(1, 2), "kernel": pick(1, 2, 3, 3, 4, 5)}
        recurrent = {"embedding": self.width(), "units": self.widths(1, 2)}
        own = {
            "cnn": convolutions | {"pool": pick("max", "max", "avg", "none")},
            "resnet": convolutions | {"blocks": pick(1, 1, 2)},
            **dict.fromkeys(["lstm", "gru"], recurrent | {"pool": pick("mean", "last")}),
            "transformer": {
                "embedding": heads * pick(1, 2, 3, 5),
                "heads": heads,
                "blocks": pick(0, 1, 1, 2),
                "feedforward": self.width(),
            },
        }[name]
        shared = {
            "hidden": self.widths(0, 0, 1),
            "activation": pick("relu", "relu", *ACTIVATIONS),
            "norm": pick("none", "batch", "layer"),
            "dropout": pick(0, 0, 0.2),
        }
        return {"model": name} | {f"model.{key}": value for key, value in (own | shared).items()}

    def data(self, kind, folder):
        """Return the overrides for a data set, and the shape of its examples."""
        target = self.pick("kind", "kind", "is_high", "amount")
        if kind == "text":
            length = self.pick(1, 4, 9, 9, 40)  # at 40, the frameworks group the texts by length
            line = f"{short_texts(folder, target, longest=40)} dataset.max_length={length}"
            return line, Shape("tokens", (length,), vocabulary=2)
        if kind == "table":
            return self.pick(("dataset=wine", vector(13)), ("dataset=diabetes", vector(10)))
        scale = f"preprocess.scale={self.pick('standard', 'minmax')}"
        if self.random() < 0.5:
            return f"{FEW_DIGITS} {scale}", Shape("image", (8, 8, 1))
        return f"{colour_images(folder, target, COLOUR_AXES)} {scale}", Shape("image", COLOUR_AXES)

    def training(self):
        pick, optimizer = self.pick, self.pick(*MOMENTS)
        rates = (0.001, 0.003, 0.01) if "square" in MOMENTS[optimizer] else (0.003, 0.01, 0.05)
        return {
            "model.init": pick("glorot", "glorot", "he"),
            "model.bias_init": pick("zeros", "zeros", "normal", "uniform"),
            "optimizer": optimizer,
            "optimizer.lr": pick(*rates),
            "train.epochs": pick(2, 3, 5),
            "train.batch_size": pick(16, 32, 32, 50, "null"),
            "train.l1": pick(0, 0, 0, 1e-3),
            "train.l2": pick(0, 0, 1e-2),
            "train.clip_norm": pick("null", "null", 0.5),
            "train.schedule": pick("constant", "cosine"),
            "train.warmup_epochs": pick(0, 0, 1),
            "precision": pick("float64", "float64", "float64", "float32"),
        }


def shape_after(entry, shape):
    """Return the shape that a layer gives, or raise `ShapeError`."""
    [spec] = read_layers([entry], "entry")
    kind = {"tokens": "sequence"}.get(shape.kind, shape.kind)
    is_reduced = kind == "vector" or spec.type in TO_A_VECTOR[kind]
    ending = () if is_reduced else read_layers(TO_A_VECTOR[kind][:1], "ending")
    return Network(shape, (spec, *ending), "mse").tree[0].output


def random_architecture(seed, folder):
    draw, (kind, model) = Draw(seed), KINDS[seed % len(KINDS)]
    data, shape = draw.data(kind, folder)
    network = {"model.layers": draw.layer_list(shape)} if model == "layers" else draw.family(model)
    return f"{data} {as_line(network | draw.training())} seed={seed}"


def assert_no_false_alarm(seeds, workers, folder, impl="all"):
    kinds, alarms = Counter(), []
    for seed in seeds:
        line = random_architecture(seed, folder)
        verdict = verdict_of(f"{line} impl={impl}", workers)
        kinds[line.partition("precision=")[2].split()[0], verdict.kind] += 1
        if verdict.kind == "disagree":
            alarms.append(f"{line}\n  {verdict.sentence}")
    print(kinds)
    assert not alarms, "\n".join(alarms)
    assert kinds["float64", "agree"]


@pytest.mark.parametrize("seed", range(2))
def test_an_architecture_for_images_and_one_for_text(workers, tmp_path, seed):
    assert_no_false_alarm([seed], workers, tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("first", range(0, COUNT, PART))
def test_two_hundred_architectures(workers, tmp_path, first):
    assert_no_false_alarm(range(first, first + PART), workers, tmp_path)


@pytest.mark.long
def test_forty_architectures_with_jax(workers, tmp_path):
    assert_no_false_alarm(range(40), workers, tmp_path, "[scratch,torch,jax]")


@pytest.mark.long
def test_the_architectures_all_differ_and_use_each_layer_often(tmp_path):
    networks = {trial_for(random_architecture(n, tmp_path)).spec.network for n in range(COUNT)}
    assert len(networks) == COUNT
    uses = Counter(name for network in networks for name in {n.spec.type for n in network.nodes})
    print(uses)
    assert min(uses[spec.type] for spec in BUILDERS) >= 10

"""Layer specs: their names and shapes, and the errors for those that can't be used."""

import re

import pytest
import yaml
from support import trial_for
from tiny_data import FEW_DIGITS

from lockstep.core.layer_records import read_layers
from lockstep.errors import BadInput
from lockstep_spec import Network, Shape
from lockstep_spec.layers import Conv2d
from lockstep_spec.network import ShapeError
from lockstep_spec.shapes import vector

IMAGE, TEXT, TABLE = Shape("image", (7, 10, 3)), Shape("tokens", (5,), vocabulary=11), vector(4)
WORDS = "{type: embedding, width: 6}"


def layers_of(entries):
    return read_layers(yaml.safe_load(f"[{entries}]"), "model.layers")


def network_of(shape, entries):
    return Network(shape, layers_of(entries), "mse")


@pytest.mark.parametrize(
    ("entry", "axes"),
    [
        ("{type: conv2d, filters: 2}", (7, 10, 2)),
        ("{type: conv2d, filters: 2, kernel: 4, stride: 2}", (4, 5, 2)),
        ("{type: conv2d, filters: 2, kernel: 11}", (7, 10, 2)),
        ("{type: conv2d, filters: 2, stride: 3, padding: valid}", (2, 3, 2)),
        ("{type: conv2d, filters: 2, kernel: 7, padding: 0}", (1, 4, 2)),
        ("{type: conv2d, filters: 2, kernel: 2, padding: 2}", (10, 13, 2)),
        ("max_pool", (3, 5, 3)),
        ("{type: max_pool, size: 3, stride: 2}", (3, 4, 3)),
        ("{type: avg_pool, size: 3}", (2, 3, 3)),
    ],
)
def test_the_size_of_an_image_after_a_layer(entry, axes):
    assert network_of(IMAGE, f"{entry}, flatten").tree[0].output == Shape("image", axes)


@pytest.mark.parametrize(
    ("kernel", "stride", "margins"),
    [
        (3, 1, ((1, 1), (1, 1))),
        (2, 1, ((0, 1), (0, 1))),
        (3, 2, ((1, 1), (0, 1))),
        (4, 2, ((1, 2), (1, 1))),
        (1, 4, ((0, 0), (0, 0))),
    ],
)
def test_same_padding_puts_an_odd_row_or_column_at_the_end(kernel, stride, margins):
    assert Conv2d(1, kernel, stride).margins(IMAGE) == margins


def test_the_names_and_tensors_of_a_network_for_images():
    body, shortcut = (
        "{type: conv2d, filters: 4}, batch_norm",
        "{type: conv2d, filters: 4, kernel: 1}",
    )
    block = f"{{type: residual, body: [{body}], shortcut: [{shortcut}]}}"
    network = network_of(IMAGE, f"max_pool, {block}, relu, layer_norm, global_avg_pool")
    names = "pool0 conv0 norm0 conv1 residual0 activation0 norm1 pool1"
    assert [node.name for node in network.nodes] == names.split()
    assert network.weight_shapes == {
        "conv0.weight": (3, 3, 3, 4),  # BatchNorm would cancel a bias
        **{"conv1.weight": (1, 1, 3, 4), "conv1.bias": (4,)},
        **dict.fromkeys(["norm0.weight", "norm0.bias", "norm1.weight", "norm1.bias"], (4,)),
    }
    assert network.statistic_shapes == {"norm0.running_mean": (4,), "norm0.running_var": (4,)}
    assert network.penalised == ["conv0.weight", "conv1.weight"]


def test_the_names_and_tensors_of_a_network_for_text():
    readers = "{type: attention, heads: 2}, {type: lstm, units: 2}, {type: gru, units: 3}"
    network = network_of(TEXT, f"{WORDS}, positions, {readers}, {{type: dense, units: 7}}, last")
    matrices = {
        **{f"attention0.{name}": (6, 6) for name in ("query", "key", "value", "output")},
        **{"lstm0.input_weight": (6, 8), "lstm0.recurrent_weight": (2, 8)},
        **{"gru0.input_weight": (2, 9), "gru0.recurrent_weight": (3, 9), "dense0.weight": (3, 7)},
    }
    assert network.weight_shapes == matrices | {
        **{"embedding0.weight": (11, 6), "positions0.weight": (5, 6), "lstm0.bias": (8,)},
        **{"gru0.input_bias": (9,), "gru0.recurrent_bias": (9,), "dense0.bias": (7,)},
    }
    assert network.penalised == list(matrices)
    assert [node.output for node in network.nodes[-2:]] == [Shape("sequence", (5, 7)), vector(7)]


def test_a_dense_network_counts_each_kind_of_layer_by_itself():
    network = Network.dense((3, 4, 5, 1), ("relu", "tanh"), "mse", "layer", dropout=0.1)
    names = "dense0 norm0 activation0 dropout0 dense1 norm1 activation1 dropout1 dense2"
    assert [node.name for node in network.nodes] == names.split()
    assert (network.sizes, network.activations) == ((3, 4, 5, 1), ("relu", "tanh"))


@pytest.mark.parametrize(
    ("shape", "entries", "message"),
    [
        (TABLE, "{type: conv2d, filters: 2}", "conv0 needs an image, but gets a vector of 4."),
        (IMAGE, "{type: dense, units: 2}", "7x10x3. Put flatten or global_avg_pool before it."),
        (IMAGE, "max_pool, max_pool, max_pool", "pool2 gets an image of 1x2x3, and its window"),
        (IMAGE, "{type: conv2d, filters: 2, kernel: 8, padding: valid}", "window of 8x8 is larger"),
        (IMAGE, "relu", "activation0 gives an image of 7x10x3, but a network ends in a vector."),
        (IMAGE, WORDS, "embedding0 needs a text, but gets an image of 7x10x3."),
        (IMAGE, "{type: residual, body: [max_pool]}", "residual0 can't add an image of 3x5x3"),
        (IMAGE, "flatten, {type: residual, body: [avg_pool]}", "pool0 needs an image"),
        (TEXT, "{type: lstm, units: 2}", "up to 5 tokens. Put embedding before it."),
        (TEXT, f"{WORDS}, {{type: attention, heads: 4}}", "6 can't be split into 4 heads."),
        (TEXT, f"{WORDS}, batch_norm", "norm0 needs a vector or an image, but gets a sequence"),
        (TEXT, f"{WORDS}, mean, last", "last0 needs a sequence, but gets a vector of 6."),
    ],
)
def test_a_shape_that_does_not_fit_is_refused_with_the_layer_named(shape, entries, message):
    with pytest.raises(ShapeError, match=re.escape(message)):
        network_of(shape, entries)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ("relu, conv", "model.layers[1]: there is no layer conv. Did you mean conv2d?"),
        ("64", "model.layers[0] should name a layer's type"),
        ("{units: 64}", "model.layers[0] should name a layer's type"),
        ("dense", "model.layers[0] (dense): it needs the setting units."),
        ("{type: dense, unit: 3}", "it has no setting unit. Did you mean units?"),
        ("{type: flatten, axis: 1}", "it has no setting axis. It takes none."),
        ("{type: dense, units: 0}", "units should be at least 1, but is 0."),
        ("{type: dense, units: 2.5}", "units should be a valid integer, but is 2.5."),
        ("{type: dense, units: true}", "units should be a valid integer, but is True."),
        ("{type: max_pool, stride: 0}", "stride should be at least 1, but is 0."),
        ("{type: conv2d, filters: 2, padding: -1}", "padding should be at least 0, but is -1."),
        ("{type: conv2d, filters: 2, padding: full}", "should be 'same' or 'valid' or a valid"),
        ("{type: dropout, rate: 1}", "rate should be at least 0 and below 1, but is 1"),
        ("{type: dropout, rate: .nan}", "rate should be at least 0 and below 1, but is nan"),
        ("{type: activation, function: rleu}", "there is no activation rleu. Did you mean relu?"),
        ("residual", "it needs a body with at least one layer."),
        ("{type: residual, body: relu}", "model.layers[0].body should be a list of layers"),
        ("{type: residual, body: [relu], shortcut: [gru]}", "model.layers[0].shortcut[0] (gru)"),
    ],
)
def test_a_bad_entry_is_refused_with_its_place_named(entries, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        layers_of(entries)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model.layers=[max_pool]", "model.layers doesn't fit the data: pool0 needs an image"),
        ("model.layers=[{type:dense}]", "model.layers[0] (dense): it needs the setting units."),
        ("model=cnn", "model=cnn reads images."),
        ("model.layers=[softmax]", "Leave it out: the output layer is added for you"),
        (f"{FEW_DIGITS} model.layers=[max_pool]", "pool0 gives an image of 4x4x1, but a network"),
        (f"{FEW_DIGITS} model=cnn model.channels=4", "it should be a list in brackets"),
        (f"{FEW_DIGITS} model=lstm", "model=lstm reads text."),
        (f"{FEW_DIGITS} model=cnn model.channels=[2,2,2,2]", "pool3 gets an image of 1x1x2"),
    ],
)
def test_a_job_is_refused_before_training(line, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        trial_for(line).plan()

"""A backward layer that is written as: reverse each sequence, run forward, and reverse again."""

import re

import pytest
from ports.planting import assert_exactly, words
from ports.unusual_flax import FLAX, TORCH

from lockstep.check.convert import convert
from lockstep.check.ports.batches import InputOptions

pytestmark = pytest.mark.slow
LONG = pytest.mark.long
INPUTS = "def inputs(rng): return rng.normal(size=(5, 6, 4)), np.array([4, 6, 1, 3, 5])\n"
PACKED = f"""{TORCH}{INPUTS}
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.last = nn.LSTM(4, 3, bidirectional=True), nn.Linear(6, 2)
    def forward(self, x, n):
        packed = self.lstm(nn.utils.rnn.pack_padded_sequence(x, n, True, False))[0]
        h = F.dropout(nn.utils.rnn.pad_packed_sequence(packed, True)[0], 0.25, self.training)
        return self.last(h.sum(1) / n[:, None])
def build(): return Net()
"""
IN_FLAX = f"""{FLAX}
def turn(x, n):
    t = jnp.arange(x.shape[1])
    return jnp.take_along_axis(x, jnp.where(t < n[:, None], n[:, None] - 1 - t, t)[..., None], 1)
def run(x):
    Loop = nn.scan(
        nn.LSTMCell, variable_broadcast="params", split_rngs={{"params": False}},
        in_axes=1, out_axes=1,
    )
    return Loop(3)((jnp.zeros((len(x), 3)),) * 2, x)[1]
class Net(nn.Module):
    @nn.compact
    def __call__(self, x, n, *, train):
        h = jnp.concatenate([run(x), turn(run(turn(x, n)), n)], -1)
        h = nn.Dropout(0.25)(h, not train)
        is_real = (jnp.arange(x.shape[1]) < n[:, None])[..., None]
        return nn.Dense(2)((h * is_real).sum(1) / n[:, None])
def build(): return Net()
"""
IN_TORCH = f"""{TORCH}
def turn(x, n):
    return nn.utils.rnn.pad_sequence([row[:end].flip(0) for row, end in zip(x, n)], True)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.ahead, self.back = (nn.LSTM(4, 3, batch_first=True) for _ in range(2))
        self.last = nn.Linear(6, 2)
    def forward(self, x, n):
        h = torch.cat([self.ahead(x)[0], turn(self.back(turn(x, n))[0], n)], -1)
        h = F.dropout(h, 0.25, self.training)
        is_real = (torch.arange(x.shape[1]) < n[:, None])[..., None]
        return self.last((h * is_real).sum(1) / n[:, None])
def build(): return Net()
"""
BACKWARD = "turn(run(turn(x, n)), n)"
PORTS = {  # each with its conventions
    "scanned_cell": (IN_FLAX, ["two biases"]),
    "flax_layer": (
        IN_FLAX.replace(BACKWARD, "turn(nn.RNN(nn.LSTMCell(3))(turn(x, n), seq_lengths=n), n)"),
        ["two biases"],
    ),
    "torch_layer": (IN_TORCH, []),
}
BUGS = {  # what is replaced in the Flax file, by what, and a pattern for a finding
    "whole_axis_flipped": (BACKWARD, "run(x[:, ::-1])[:, ::-1]", "reads the padding too"),
    "not_flipped_back": (BACKWARD, "run(turn(x, n))", "in another order"),
    "unmasked_mean": ("(h * is_real)", "h", "reads the padding too|The results differ"),
}


def write(folder, port, is_port_first, model=PACKED):
    files = [folder / "packed.py", folder / "port.py"]
    for file, text in zip(files, (model, port), strict=True):
        file.write_text(text)
    return files[::-1] if is_port_first else files


@pytest.mark.parametrize(
    ("name", "is_port_first"),
    [
        pytest.param(name, is_first, marks=[LONG] * (name != "scanned_cell" or is_first))
        for name in PORTS
        for is_first in (False, True)
    ],
)
def test_reversing_by_length_is_a_backward_layer(name, is_port_first, processes, tmp_path):
    port, conventions = PORTS[name]
    report = processes.check(*write(tmp_path, port, is_port_first))
    assert report.passed, report
    assert_exactly(report, conventions)
    covered = " ".join(report.covered)
    assert "So were the gradients of the paired weights" in covered, report
    assert "with the same dropout masks" in covered, report


@LONG
@pytest.mark.parametrize(("is_port_first", "out"), [(False, "out.msgpack"), (True, "out.pt")])
def test_such_a_port_is_converted(is_port_first, out, processes, tmp_path):
    files = write(tmp_path, IN_FLAX, is_port_first)
    assert convert(processes.for_files(files), files, tmp_path / out, InputOptions()).gap < 1e-5


@LONG
@pytest.mark.parametrize("is_port_first", [False, True])
@pytest.mark.parametrize("name", BUGS)
def test_a_wrong_reversal_or_padding_that_counts_is_a_bug(name, is_port_first, processes, tmp_path):
    old, new, expected = BUGS[name]
    # A sum over the steps would be the same in any order, so each step is given a weight.
    weighted = ".cumsum(1).sum(1)"
    port, model = (text.replace(".sum(1)", weighted) for text in (IN_FLAX, PACKED))
    report = processes.check(*write(tmp_path, port.replace(old, new), is_port_first, model))
    bugs = [words(finding) for finding in report.findings if finding.kind == "bug"]
    assert any(re.search(expected, each) for each in bugs), report
    assert not report.not_checked, report


@LONG
@pytest.mark.parametrize("is_port_first", [False, True])
def test_each_level_of_a_stack_has_its_backward_layer(is_port_first, processes, tmp_path):
    level = f"jnp.concatenate([run(x), {BACKWARD}], -1)"
    port = IN_FLAX.replace(f"h = {level}", f"x = {level}; h = {level}")
    model = PACKED.replace("bidirectional", "num_layers=2, bidirectional")
    assert_exactly(processes.check(*write(tmp_path, port, is_port_first, model)), ["two biases"])


@LONG
@pytest.mark.parametrize("is_port_first", [False, True])
def test_ids_may_be_reversed_ahead_of_their_embedding(is_port_first, processes, tmp_path):
    start = "super().__init__()"
    port, model = (
        text.replace(start, f"{start}; self.embed = nn.Embedding(9, 4)")
        for text in (IN_TORCH, PACKED)
    )
    model = model.replace("normal(size=(5, 6, 4))", "integers(1, 9, (5, 6))")
    model = model.replace("sequence(x, n,", "sequence(self.embed(x), n,")
    port = port.replace("ahead(x)", "ahead(self.embed(x))")
    port = port.replace("back(turn(x, n))", "back(self.embed(turn(x, n)))")
    report = processes.check(*write(tmp_path, port, is_port_first, model))
    assert report.verdict == "match", report

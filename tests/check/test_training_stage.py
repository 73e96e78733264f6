"""The training stage of `check`, on models whose weights are linked in their written order."""

import re
from functools import partial
from threading import Lock

import numpy as np
import pytest
from networks.built import in_keras, in_torch
from networks.training import TRAINING_ALONE, TRAINING_PAIRS, in_lightning, torch_classes
from support import ROOT

from lockstep.check.graph.links import Link, OutputPair, Pairing, Term, transfer
from lockstep.check.graph.views import View
from lockstep.check.process.client import UserProcess
from lockstep.check.process.user_file import Source
from lockstep.check.report import Report
from lockstep.check.side import Side, in_parallel
from lockstep.check.training.stage import check_training, compare_training
from lockstep.check.training.trainer import left_out_of_optimizer
from lockstep.errors import BadInput

pytestmark = pytest.mark.slow
STEPS = 40


class SharedProcess(UserProcess):
    """Finishes any call that a failed test left running before it takes the next."""

    def __init__(self):
        super().__init__(seconds=20)
        self.lock = Lock()

    def call(self, *arguments):
        with self.lock:
            return super().call(*arguments)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Build files in processes that are kept, which spares loading a framework for each."""
    processes = {}

    def build_one(text, name, keys):
        key = ("import keras" in text, 0)
        key = (key[0], 1) if key in keys else key
        keys.append(key)
        if key not in processes:
            processes[key] = SharedProcess()
        file = tmp_path_factory.mktemp("training") / name
        file.write_text(text)

        def load():
            processes[key].load(Source(file), name)
            return Side.build(processes[key])

        return load

    def build_all(*texts):
        return in_parallel(*map(partial(build_one, keys=[]), texts, ("a.py", "b.py")))

    yield build_all
    for process in processes.values():
        process.close()


def prepare(side, shape):
    """Give a side batches with their channels last in Keras, and random weights."""
    rng = np.random.default_rng(1)
    batches = [rng.normal(size=(8, *shape)).astype("float32") for _ in range(5)]
    is_image = side.framework == "torch" and len(shape) == 3
    side.batches = [(np.moveaxis(x, -1, 1) if is_image else x,) for x in batches]
    weights = side.ask("get_weights")
    drawn = {name: rng.normal(0, 0.5, weights[name].shape) for name in side.ask("trainable")}
    side.ask(
        "set_weights", {name: each.astype(weights[name].dtype) for name, each in drawn.items()}
    )


def views(side):
    """Return the parameters in PyTorch's layout."""
    weights = side.ask("get_weights")
    for name in side.ask("trainable"):
        view = View(name, weights[name].shape, weights[name].shape)
        rank = len(view.shape)
        is_kernel = name.endswith("kernel")
        yield view.transpose(rank - 1, rank - 2, *range(rank - 2)) if is_kernel else view


def link(a, b):
    links = [
        Link(
            theirs.variable.split("/")[-2:][0].split(".")[0],
            None,
            "",
            (Term(ours),),
            (Term(theirs),),
        )
        for ours, theirs in zip(views(a), views(b), strict=True)
    ]
    b.ask("set_weights", transfer(Pairing(links, []), a.ask("get_weights"), b.ask("get_weights")))
    pairs = []
    for at, output in enumerate(a.ask("predict", a.batches[0])):
        indices = np.arange(output.size).reshape(output.shape)
        if output.ndim == 4 and a.framework != b.framework:
            indices = np.moveaxis(indices, *((-1, 1) if a.framework == "keras" else (1, -1)))
        pairs.append(OutputPair(at, at, indices))
    return Pairing(links, pairs)


def compare(a, b, shape=(4,), same_network=True, steps=STEPS):
    for side in (a, b):
        prepare(side, shape)
    report = Report("")
    compare_training(a, b, link(a, b), same_network, steps, report)
    return report


def check(side, shape=(4,)):
    prepare(side, shape)
    report = Report("")
    check_training(side, STEPS, report)
    return report


def assert_exactly(report, patterns):
    """Each pattern fits one line of "kind at layer: cause fix", and no line is left over."""
    lines = [f"{each.kind} at {each.layer}: {each.cause} {each.fix}" for each in report.findings]
    lines += [f"not checked: {each}" for each in report.not_checked]
    counts = [sum(bool(re.search(pattern, line)) for line in lines) for pattern in patterns]
    assert (counts, len(lines)) == ([1] * len(patterns), len(patterns)), str(report)


def cases(table):
    long = pytest.mark.long
    return [
        pytest.param(case, id=name, marks=[] if case.is_quick else [long])
        for name, case in table.items()
    ]


def example(name):
    return (ROOT / "examples" / f"{name}.py").read_text()


@pytest.mark.parametrize("case", cases(TRAINING_ALONE))
def test_a_file_alone(case, build):
    assert_exactly(check(*build(*case.files), case.shape), case.findings)


@pytest.mark.parametrize("case", cases(TRAINING_PAIRS))
def test_every_difference_and_no_other(case, build):
    assert_exactly(compare(*build(*case.files), case.shape, case.same_network), case.findings)


@pytest.mark.long
@pytest.mark.parametrize("name", TRAINING_PAIRS)
def test_the_other_order_gives_the_same_kinds_of_finding(name, build):
    case = TRAINING_PAIRS[name]
    report = compare(*build(*case.files[::-1]), case.shape, case.same_network, steps=200)
    kinds = {re.match("bug|convention", each)[0] for each in case.findings}
    assert ({each.kind for each in report.findings}, report.not_checked) == (kinds, []), str(report)


@pytest.mark.parametrize(
    ("port", "findings"),
    [
        ("torch_port", ["convention.*use eps=1e-07", "convention.*before the bias correction"]),
        ("torch_port_aligned", []),
    ],
)
def test_the_examples(port, findings, build):
    sides = build(example("keras_model"), example(port))
    assert_exactly(compare(*sides, (6,), same_network=not findings, steps=200), findings)


def test_the_weights_are_left_as_they_were(build):
    a, b = build(in_keras("Dense(2)"), in_torch("Linear(4, 2)"))
    compare(a, b)
    for side in (a, b):
        after = side.ask("get_weights")
        prepare(side, (4,))
        if side is b:
            link(a, b)
        np.testing.assert_equal(after, side.ask("get_weights"))


def test_flat_targets_from_the_user_are_broadcast_as_they_would_be(build):
    a, b = build(in_keras("Dense(1)"), in_torch("Linear(4, 1)"))
    a.targets = [(np.linspace(0, each, 8),) for each in range(1, 6)]
    assert_exactly(compare(a, b), ["bug.*In b.py.*broadcast"])


@pytest.mark.long
def test_a_column_of_targets_is_reshaped_only_beside_keras(build):
    flat = in_torch("Linear(4, 1), Flatten(0)")
    columns = [(np.linspace(0, each, 8)[:, None],) for each in range(1, 6)]
    a, b = build(in_torch("Linear(4, 1)"), flat)
    a.targets = columns
    assert_exactly(compare(a, b), ["bug.*In b.py.*broadcast"])
    a, b = build(in_keras("Dense(1)"), flat)
    a.targets = columns
    assert_exactly(report := compare(a, b), [])
    assert "reshaped from (8, 1) to (8,) for b.py" in report.notes[0]


def test_class_indices_from_the_user_are_checked(build):
    (side,) = build(in_torch("Linear(4, 3)", loss="CrossEntropyLoss()"))
    side.targets = [(np.arange(8) % 3,)] * 5
    assert_exactly(check(side), [])
    side.targets = [(np.arange(8),)] * 5
    with pytest.raises(BadInput, match="class indices from 0 to 2"):
        check(side)


def test_an_error_in_the_step_gives_its_line(build):
    with pytest.raises(BadInput, match=r"(?s)step\(\) raised ZeroDivisionError.*line \d+: 1 / 0"):
        check(*build(in_torch("Linear(4, 1)", step="1 / 0")))


def test_the_parameters_that_no_optimizer_holds(build):
    (side,) = build(in_torch("Linear(4, 4), Linear(4, 1)", "SGD(module[1].parameters(), 0.1)"))
    assert side.call(left_out_of_optimizer) == {"0.weight", "0.bias"}


IGNORING = in_torch("Linear(4, 3)", loss="CrossEntropyLoss()")
COUNTING = in_torch(
    "Linear(4, 3)", loss="lambda o, y: CrossEntropyLoss(reduction='none')(o, y).mean()"
)
KERAS_IGNORING = in_keras("Dense(3)", loss="SparseCategoricalCrossentropy(True, ignore_class=-100)")


@pytest.mark.parametrize(
    ("files", "findings"),
    [
        ((IGNORING, IGNORING), []),
        ((IGNORING, COUNTING), ["bug.*Only in b.py .* count the labels of -100"]),
        ((COUNTING, IGNORING), ["bug.*Only in a.py .* count the labels of -100"]),
        pytest.param((KERAS_IGNORING, IGNORING), [], marks=pytest.mark.long),
    ],
    ids=["alike", "counted in B", "counted in A", "Keras"],
)
def test_ignored_labels(files, findings, build):
    a, b = build(*files)
    a.targets = [(np.where(np.arange(8) <= each, -100, np.arange(8) % 3),) for each in range(5)]
    assert_exactly(compare(a, b), findings)


BY_EPOCH = in_lightning("[o], [lr_scheduler.StepLR(o, 5, 0.5)]")


@pytest.mark.long
@pytest.mark.parametrize(
    ("other", "findings"),
    [
        (torch_classes("(o := SGD(P, 0.1))", "CrossEntropyLoss(), lr_scheduler.StepLR(o, 5)"), []),
        (torch_classes("SGD(P, 0.2)"), ["bug.*rate is 0.2 in a.py"]),
        (
            in_lightning(
                "[o], [{'scheduler': lr_scheduler.ExponentialLR(o, 0.9), 'interval': 'step'}]"
            ),
            ["bug.*schedule on one side only"],
        ),
    ],
    ids=["a scheduler", "another rate", "a change at every step"],
)
def test_a_schedule_by_epoch_is_said_not_to_be_compared(other, findings, build):
    report = compare(*build(other, BY_EPOCH))
    assert_exactly(report, findings)
    assert any("schedule of b.py was neither run nor compared" in each for each in report.covered)


SEQUENCE = "Linear(4, 18), Unflatten(1, (6, 3)), LogSoftmax(2)"
CTC = "lambda o, y: CTCLoss(reduction={!r})(o.transpose(0, 1), y, [6] * 8, [y.shape[1]] * 8)"
PAIRWISE = "lambda o, y: (torch.cdist(o, o) * ({0}[:, None] == {0})).mean()"


@pytest.mark.parametrize(
    ("layers", "loss", "words"),
    [
        ("Linear(4, 3)", "TripletMarginLoss()", "missing 1 required.*call it in step"),
        ("Linear(4, 3)", "lambda o, y, mask: o.sum()", "mask.*call it in step"),
        ("Linear(4, 3)", "CosineEmbeddingLoss()", "missing 1 required.*call it in step"),
        ("Linear(4, 3)", "lambda o, y: o[y == 9].sum()", "no gradient for random targets"),
        (SEQUENCE, CTC.format("mean"), "don't suit the ctc loss.*--data"),
    ],
    ids=["triplet", "another signature", "cosine", "no pairs", "CTC"],
)
def test_a_loss_that_random_targets_do_not_suit(layers, loss, words, build):
    file = in_torch(layers, loss=loss)
    assert_exactly(check(*build(file)), [f"not checked.*{words}"])
    report = compare(*build(file, file))
    assert report.verdict == "not checked", str(report)
    assert all(re.search(words, each) for each in report.not_checked), str(report)


def test_targets_of_a_shape_of_their_own_reach_the_loss(build):
    for reduction, findings in (("mean", []), ("sum", ["bug.*16 times"])):
        a, b = build(*(in_torch(SEQUENCE, loss=CTC.format(each)) for each in ("mean", reduction)))
        a.targets = list(zip(np.random.default_rng(0).integers(1, 3, (5, 8, 2))))
        assert_exactly(compare(a, b), findings)


def test_unknown_losses_that_read_random_targets_differently(build):
    step = "optimizer.zero_grad(); loss_fn(module(x), y).backward(); optimizer.step()"
    files = [
        in_torch("Linear(4, 3)", loss=PAIRWISE.format("y")),
        in_torch("Linear(4, 3)", loss=PAIRWISE.format("y.reshape(8, -1)[:, 0]"), step=step),
    ]
    assert_exactly(compare(*build(*files)), ["not checked.*--data"])
    a, b = build(*files)
    a.targets = [(np.arange(8) % 4,)] * 5
    assert_exactly(compare(a, b), [])


NAMED_INPUTS = """
import torch

class Net(torch.nn.Linear):
    def forward(self, left, right):
        return super().forward(left - right)

def build():
    module = Net(4, 1)
    return module, torch.optim.SGD(module.parameters(), 0.1), torch.nn.MSELoss()

def inputs(rng):
    return {"left": rng.normal(size=(8, 4)), "right": rng.normal(size=(8, 4))}

def step(module, optimizer, loss_fn, x, y):
    optimizer.zero_grad()
    loss_fn(module(x["left"], x["right"]), y).backward()
    optimizer.step()
"""


def test_named_inputs_reach_the_step_as_a_dict(processes, tmp_path):
    (file := tmp_path / "named.py").write_text(NAMED_INPUTS)
    report = processes.check(file)
    assert report.verdict == "match", str(report)

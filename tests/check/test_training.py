"""The training stage of `check`, on models whose weights are linked in their written order."""

import re
from functools import partial
from threading import Lock

import numpy as np
import pytest
from networks.built import TRAINING_ALONE, TRAINING_PAIRS, in_keras, in_torch
from support import ROOT

from lockstep.check.graph.links import Link, OutputPair, Pairing, Term, transfer
from lockstep.check.graph.views import View
from lockstep.check.process.client import UserProcess
from lockstep.check.process.user_file import Source
from lockstep.check.report import Report
from lockstep.check.side import Side, in_parallel
from lockstep.check.training.stage import check_training, compare_training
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
    b.ask("set_weights", transfer(links, a.ask("get_weights"), b.ask("get_weights")))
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

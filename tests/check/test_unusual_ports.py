"""`check` on ports that are easy to misjudge, each in both orders."""

import numpy as np
import pytest
from ports import plain
from ports.planting import assert_exactly
from ports.unusual import CORRECT, NOT_CHECKED, RANDOM_FLIPS
from ports.unusual_bugs import BUGS

from lockstep.check.check import load
from lockstep.check.convert import convert
from lockstep.check.ports.batches import InputOptions
from lockstep.check.side import Side

pytestmark = pytest.mark.slow
ORDERS = {1: "keras first", -1: "torch first"}


def in_both_orders(names):
    """Run each case in one order by default, and in the other among the long checks."""
    cases = [
        pytest.param(
            name, order, id=f"{name}, {label}", marks=[pytest.mark.long] * (order != (-1) ** at)
        )
        for at, name in enumerate(names)
        for order, label in ORDERS.items()
    ]
    return pytest.mark.parametrize(("name", "order"), cases)


@pytest.fixture
def write(tmp_path, order):
    """Write a Keras file and a PyTorch file, and return their paths in the test's order."""

    def run(*texts):
        files = [tmp_path / "in_keras.py", tmp_path / "in_torch.py"]
        for file, text in zip(files, texts, strict=True):
            file.write_text(text)
        return files[::order]

    return run


@in_both_orders(CORRECT)
def test_a_correct_port_has_no_bug(name, write, processes):
    *texts, patterns = CORRECT[name]
    report = processes.check(*write(*texts))
    assert_exactly(report, patterns)
    assert report.passed, report
    assert any("So were the gradients" in line for line in report.covered), report


@in_both_orders(BUGS)
def test_a_bug_is_reported_once(name, write, processes):
    *texts, patterns = BUGS[name]
    report = processes.check(*write(*texts))
    assert_exactly(report, patterns)
    assert report.verdict == "bug", report


@in_both_orders(NOT_CHECKED)
def test_weights_that_cannot_be_paired_are_no_bug(name, write, processes):
    *texts, reason = NOT_CHECKED[name]
    report = processes.check(*write(*texts))
    assert (report.verdict, report.findings) == ("not checked", []), report
    assert [reason in part for part in report.not_checked] == [True], report


@in_both_orders(["random flips"])
def test_augmentation_on_both_sides_leaves_the_gradients_out(name, write, processes):
    report = processes.check(*write(*RANDOM_FLIPS))
    assert_exactly(report, [])
    assert any("the gradients were not" in line for line in report.covered), report


@in_both_orders(["PixelShuffle", "PixelUnshuffle"])
def test_converted_weights_give_the_same_image(name, order, write, processes, tmp_path):
    """The frameworks shuffle channels in different orders, so the filters must be reordered."""
    files = write(*CORRECT[name][:2])
    running = processes.for_files(files)
    out = tmp_path / ("out.pt" if order == 1 else "out.weights.h5")
    x = np.random.default_rng(0).normal(size=(2, 6, 8, 3)).astype("float32")
    batches = [(x,), (x.transpose(0, 3, 1, 2),)][::order]

    load(running, files)
    trained_build = Side.build(running[0]).call(plain.train_and_save, batches[:1], tmp_path)
    files[0].write_text(files[0].read_text() + trained_build)
    convert(running, files, out, InputOptions())

    load(running, files)
    a, b = map(Side.build, running)
    images = [a.call(plain.predict, batches[0]), b.call(plain.predict, batches[1], out)]
    [of_keras], [of_torch] = images[::order]
    np.testing.assert_allclose(of_torch.transpose(0, 2, 3, 1), of_keras, rtol=0, atol=1e-5)

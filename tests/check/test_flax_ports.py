"""`check` with a Flax side: correct ports, planted faults, and the ways to write a Flax file."""

import pytest
from ports.faults import assert_found, plant
from ports.flax_faults import FLAX_FAULTS, flax_pairs
from support import ROOT

pytestmark = pytest.mark.slow
LONG = pytest.mark.long


@pytest.mark.parametrize("files", flax_pairs(always="clipped_gru-linen-keras"))
def test_a_correct_flax_port_has_no_bug(files, processes):
    report = processes.check(*files)
    assert report.passed, report
    covered = " ".join(report.covered)
    assert "So were the gradients of the paired weights." in covered, report
    assert "Loss: the two were compared" in covered, report
    assert "The rules that reproduce their updates were compared" in covered, report


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[LONG] * (name != "same_padding")) for name in FLAX_FAULTS]
)
def test_a_fault_in_flax_is_placed_and_named(name, processes, tmp_path):
    faults = [FLAX_FAULTS[name]]
    assert_found(processes.check(*plant(faults, tmp_path)), faults)


def test_the_flax_template_matches(processes):
    templates = ROOT / "lockstep/check/templates"
    assert processes.check(templates / "in_torch.py", templates / "in_flax.py").verdict == "match"

"""Adding JAX to a preset leaves its verdict as it was."""

import pytest
from support import ROOT, impls

PRESETS = sorted(file.stem for file in ROOT.glob("conf/experiment/*.yaml"))


def summary(verdict):
    fault = verdict.fault if verdict.kind == "disagree" else None
    return verdict.kind, fault and (fault.odd_one_out, fault.step, fault.layer)


@pytest.mark.long
@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_gets_the_same_verdict_with_jax(command, public_data, preset):
    status, verdicts = int(preset.startswith("wrong")), []
    for impl in ("all", "[all,jax]"):
        command(f"experiment={preset} impl={impl}", status)
        verdicts.append([summary(outcome.verdict) for outcome in command.ending.outcomes])
    print(preset, verdicts)
    assert all("jax" in impls(outcome) for outcome in command.ending.outcomes)
    assert verdicts[0] == verdicts[1]

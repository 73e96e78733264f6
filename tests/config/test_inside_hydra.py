"""Lockstep inside a program that uses Hydra itself."""

import logging
import subprocess
import sys
from dataclasses import dataclass

import hydra
import pytest
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf
from support import ROOT

from lockstep.config.launch import Command
from lockstep.core.metrics import METRICS
from lockstep.errors import BadInput

PROGRAM = """
import logging, sys
import hydra
from hydra.core.hydra_config import HydraConfig
import lockstep

@hydra.main(version_base="1.2")
def main(config):
    before = HydraConfig.get(), [*logging.root.handlers]
    results = lockstep.run("train.epochs=1", "figures=false", impl="scratch", seed=config.number,
                           results=sys.path[0] + "/results", quiet=True)
    assert before == (HydraConfig.get(), logging.root.handlers)
    assert hydra.compose(overrides=["+a=1"]) == {"a": 1}
    logging.info("%s trained %s", HydraConfig.get().job.name, list(results.scores.index))

for sys.argv[1:] in (["+number=0"], ["-m", "+number=1,2", "hydra.job.chdir=true"]):
    main()
"""


@dataclass
class CallersSchema:
    colour: str = "red"


@pytest.mark.parametrize(
    "line",
    ["", "seed=0,1 hydra/job_logging=default hydra/hydra_logging=default hydra.verbose=true"],
)
def test_the_callers_state_is_left_as_it_was(line, tmp_path, monkeypatch):
    monkeypatch.setattr(ConfigStore.instance(), "repo", dict(ConfigStore.instance().repo))
    ConfigStore.instance().store(name="config", node=CallersSchema)
    handler = logging.FileHandler(tmp_path / "callers.log", mode="w")
    monkeypatch.setattr(logging.root, "handlers", [handler])
    level = logging.root.level
    with hydra.initialize(version_base="1.2", job_name="mine"):
        OmegaConf.register_new_resolver("now", lambda: "the caller's", replace=True)
        command = Command(line.split(), sweep=bool(line))
        command.launch(lambda request: 0.0, tmp_path, METRICS["accuracy"])
        with pytest.raises(BadInput):
            Command(["nothing=1"])
        config = hydra.compose("config", ["colour=${now:}"], return_hydra_config=True)
        assert (config.colour, config.hydra.job.name) == ("the caller's", "mine")
        assert str(hydra.version.getbase()) == "1.2"
    assert not HydraConfig.initialized()
    assert (logging.root.handlers, logging.root.level) == ([handler], level)
    logging.root.error("still open")
    handler.close()
    assert "still open" in (tmp_path / "callers.log").read_text()


@pytest.mark.long
def test_run_works_in_a_single_run_and_a_multirun(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    (tmp_path / "mine.py").write_text(PROGRAM)
    done = subprocess.run([sys.executable, "mine.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    logs = [file.read_text() for file in tmp_path.rglob("mine.log")]
    assert ["mine trained ['scratch']" in log for log in logs] == [True] * 3

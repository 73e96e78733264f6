"""Timing a whole training command from outside, with its start-up, its figures and its logging."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import yaml

from lockstep.app.bench.caches import empty_cache
from lockstep.app.program import MAIN_MODULE
from lockstep.config.schema import Config
from lockstep.core.child_process import python_command
from lockstep.core.devices import is_on_gpu
from lockstep.errors import LockstepError


class CommandTimer:
    """Runs commands in a results folder of their own, which keeps no run between two of them."""

    def __init__(self, folder: Path, downloads: Path) -> None:
        self.folder, self.results = folder, folder / "results"
        (self.results / "data").mkdir(parents=True)
        for file in filter(Path.is_file, downloads.glob("*")):
            shutil.copy(file, self.results / "data")

    def time(self, config: Config, impl: str) -> float:
        """Return the seconds that the command takes to train this config in one implementation."""
        device = "cuda" if is_on_gpu(impl) else "cpu"
        config = config.model_copy(update={"impl": {impl: config.impl[impl]}, "device": device})
        if not (self.results / "mlflow.db").exists():  # creating the store is not timed
            train = config.train.model_copy(update={"epochs": 1, "warmup_epochs": 0})
            self._run(config.model_copy(update={"train": train, "seeds": 1, "figures": False}))
        return self._run(config)

    def _run(self, config: Config) -> float:
        text = yaml.safe_dump(config.model_dump(by_alias=True)).replace("${", r"\${")
        (self.folder / "timed.yaml").write_text(text, encoding="utf-8")
        arguments = ("-cp", self.folder, "-cn", "timed", f"results={self.results}")
        with empty_cache():
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            environment.pop("MLFLOW_TRACKING_URI", None)
            started = time.perf_counter()
            process = subprocess.run(
                python_command(MAIN_MODULE, *arguments), capture_output=True, env=environment
            )
            seconds = time.perf_counter() - started
        if process.returncode:
            output = process.stderr.decode(errors="replace").strip()
            raise LockstepError(f"The command that was being timed failed:\n{output}")
        for name in ("runs", "artifacts"):
            shutil.rmtree(self.results / name)
        return seconds

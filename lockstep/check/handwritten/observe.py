"""Having a user's file answer the probes, in a process of its own."""

import pickle
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from lockstep.check.handwritten.network import Tensors
from lockstep.check.handwritten.probes import Probe
from lockstep.check.handwritten.subject import Subject
from lockstep.core.child_process import python_command, python_environment
from lockstep.errors import BadInput

CALLS_IN_ALL = 20  # times the limit on one, for code that is stuck where Python can't look in


class Observation(NamedTuple):
    name: str  # of the file
    subject: Subject
    probes: dict[str, Probe]
    answers: dict[str, dict[str, Tensors]]  # by function, then by probe

    def is_float32(self, function: str) -> bool:
        """Whatever type they came back in, every number is one. `gradients` shows as a step."""
        probe, answer = self.probes["7 rows"], self.answers[function]["7 rows"]
        values = [probe.tensors[k] - v if function == "gradients" else v for k, v in answer.items()]
        is_updated = any(not np.array_equal(v, probe.tensors.get(k, 0)) for k, v in answer.items())
        return is_updated and all(
            np.allclose(each, each.astype(np.float32), 1e-12, 1e-15) for each in values
        )


def observe(file: Path, seconds: float) -> Observation:
    if not file.is_file():
        raise BadInput(f"{file} is not a file. For one to fill in, see check --template.")
    with TemporaryDirectory() as folder:
        out, null = Path(folder, "observation"), subprocess.DEVNULL
        try:
            done = subprocess.run(
                python_command("lockstep.check.subjects", file.resolve(), out, seconds),
                stdin=null,
                stdout=null,
                stderr=null,
                env=python_environment(threads=1) | {"MPLBACKEND": "Agg"},
                timeout=CALLS_IN_ALL * max(seconds, 1),
            )
        except subprocess.TimeoutExpired as error:
            raise BadInput(f"{file.name}: It didn't end within {error.timeout:g} s.") from None
        if not out.exists():
            raise BadInput(f"{file.name}: Its process ended early, with status {done.returncode}.")
        result = pickle.loads(out.read_bytes())
    if isinstance(result, str):
        raise BadInput(f"{file.name}: {result}")
    return result

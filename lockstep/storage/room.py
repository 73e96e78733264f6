"""Keeping a finished trial when the disk has filled up during its training."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp
from typing import IO

from lockstep.errors import warn
from lockstep.runs.trial import Trial
from lockstep.training.checkpoints import MOST_CHECKPOINTS

MOST_STEPS_RESERVED = 1_000_000  # with early stopping, train.epochs may be far too many
PIECE = bytes(2**18)


def reserved_room(folder: Path, trial: Trial) -> IO[bytes]:
    """A nameless file, larger than the trial's files will be. Closing it gives back the room."""
    sizes, data = trial.spec.network.sizes, trial.data
    parameters = sum((inputs + 5) * outputs for inputs, outputs in pairwise(sizes))  # with norms
    numbers = parameters * (1 + len(trial.spec.optimizer.moments)) * (MOST_CHECKPOINTS + 1)
    numbers += min(trial.plan().total_steps, MOST_STEPS_RESERVED)
    numbers += 5 * (len(data.validation) + len(data.test)) * (sizes[-1] + 2)  # some of it as text
    file = TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
    file.writelines([PIECE] * (4 + 8 * numbers // len(PIECE)))
    return file


def save_or_rescue(folder: Path, save: Callable[[Path], None]) -> None:
    """Something else may take the room first. The temporary folder is often on another disk."""
    try:
        save(folder)
    except OSError:
        rescued = Path(mkdtemp(prefix="lockstep-"), folder.name)
        save(rescued)
        warn(f"The finished training is in {rescued}. Make room, then move it into {folder.parent}")
        raise

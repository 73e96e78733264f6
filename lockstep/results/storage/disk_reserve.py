"""Keeping a finished trial when the disk has filled up during its training."""

from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp
from typing import IO

from lockstep.errors import warn
from lockstep.training.trial import Trial

MAX_STEPS_RESERVED = 1_000_000  # with early stopping, train.epochs may be far too many
PIECE = bytes(2**18)


def reserve_disk_space(folder: Path, trials: list[Trial]) -> IO[bytes]:
    """A nameless file, larger than these trials' files will be. Closing it gives back the room."""
    trial = trials[0]
    sizes, data = trial.spec.network.sizes, trial.data
    parameters = trial.spec.network.parameters + 2 * sum(sizes)  # with BatchNorm's statistics
    numbers = (
        parameters * (1 + len(trial.spec.optimizer.moments)) * (trial.monitoring.checkpoints + 1)
    )
    numbers += min(trial.plan().total_steps, MAX_STEPS_RESERVED)
    numbers += 5 * (len(data.validation) + len(data.test)) * (sizes[-1] + 2)  # some of it as text
    numbers += 5 * (sizes[0] + sum(len(each.names) ** 2 for each in trial.encoding.encoders))
    file = TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
    file.writelines([PIECE] * (3 + len(trials) * (1 + 8 * numbers // len(PIECE))))
    return file


def save_or_rescue(folder: Path, saves: Mapping[str, Callable[[Path], None]]) -> None:
    """Each trial under its name. Something else may take the room first, and the temporary folder
    is often on another disk."""
    try:
        for name, save in saves.items():
            save(folder / name)
    except OSError:
        rescued = Path(mkdtemp(prefix="lockstep-"))
        for name, save in saves.items():
            if not (folder / name).exists():
                save(rescued / name)
        warn(f"The finished training is in {rescued}. Make room, then empty that into {folder}")
        raise

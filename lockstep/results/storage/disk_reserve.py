"""Saving a finished trial even if the disk filled up while it trained."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp
from typing import IO

from lockstep.errors import warn
from lockstep.training.trial import Trial

MAX_STEPS_RESERVED = 1_000_000  # with early stopping, train.epochs may be far more than is run
CHUNK = bytes(2**18)


def reserve_disk_space(folder: Path, trials: list[Trial]) -> IO[bytes]:
    """Return a temporary file larger than these trials' files. Closing it frees the space."""
    trial = trials[0]
    network, data = trial.spec.network, trial.data
    sizes = network.sizes
    parameters = network.parameters + sum(map(math.prod, network.statistic_shapes.values()))
    per_checkpoint = parameters * (1 + len(trial.spec.optimizer.moments))
    n_values = per_checkpoint * (trial.monitoring.checkpoints + 1)
    n_values += min(trial.plan().total_steps, MAX_STEPS_RESERVED)  # the losses
    held_out_rows = len(data.validation) + len(data.test)
    n_values += 5 * held_out_rows * (sizes[-1] + 2)  # the outputs, partly as text
    n_values += 5 * trial.encoding.stored_values
    file = TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
    file.writelines([CHUNK] * (3 + len(trials) * (1 + 8 * n_values // len(CHUNK))))
    return file


def save_or_rescue(folder: Path, saves: Mapping[str, Callable[[Path], None]]) -> None:
    """Call each function to save its trial under `folder`, or else in the temporary folder."""
    try:
        for name, save in saves.items():
            save(folder / name)
    except OSError:  # something took the freed space; the temporary folder may be on another disk
        rescued = Path(mkdtemp(prefix="lockstep-"))
        for name, save in saves.items():
            if not (folder / name).exists():
                save(rescued / name)
        advice = f"Free some disk space, then move that folder's contents to {folder}"
        warn(f"The finished training is in {rescued}. {advice}")
        raise

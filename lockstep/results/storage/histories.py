"""Saving and loading a trial's `History`, as trajectory.npz and weights.npz."""

from collections.abc import Iterator
from itertools import chain
from operator import itemgetter
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from lockstep.results.storage.records import translate_read_errors
from lockstep.training.history import History, StackIndex
from lockstep_spec import Array, State, Tensors

ARRAYS = ("losses", "validation_outputs", "test_outputs", "grid_outputs")
WITHOUT_CHECKPOINTS = (
    *ARRAYS,
    "diverged_at",
    "loss_limit",
    "seat",
    "first_steps",
    "curves",
    "best",
)


def save_history(folder: Path, history: History) -> None:
    arrays = {name: getattr(history, name) for name in ARRAYS}
    arrays |= {
        "steps": [state.step for state in history.checkpoints],
        "diverged_at": history.diverged_at or 0,
        "loss_limit": history.loss_limit,
        "seat": history.stack_index or (),  # the stored name of the stack index
    }
    groups = {group: getattr(history, group) for group in ("first_steps", "curves", "best")}
    for group, values in groups.items():
        arrays |= {f"{group}/{name}": value for name, value in values.items()}
    with ZipFile(folder / "trajectory.npz", "w") as archive:
        for key, array in chain(arrays.items(), _stacked_checkpoints(history.checkpoints)):
            with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)
    if history.weights:
        np.savez(folder / "weights.npz", **history.weights)  # type: ignore[arg-type]


def load_history(folder: Path, checkpoints: bool = True) -> History:
    """Load a history. Only a comparison and a few figures need its checkpoints."""
    with translate_read_errors(folder.parent):
        arrays = _read_npz(folder / "trajectory.npz", "" if checkpoints else WITHOUT_CHECKPOINTS)
        steps = arrays["steps"].tolist() if checkpoints else []
        curves, diverged_at = _group("curves/", arrays), int(arrays["diverged_at"]) or None
        return History(
            **{name: arrays[name] for name in ARRAYS},
            checkpoints=_unstack_states(_group("checkpoints/", arrays), steps),
            curves=curves,
            weights=_read_npz(folder / "weights.npz") if curves and not diverged_at else {},
            first_steps=_group("first_steps/", arrays),
            best={name: value.item() for name, value in _group("best/", arrays).items()},
            diverged_at=diverged_at,
            loss_limit=float(arrays["loss_limit"]),
            stack_index=StackIndex(*arrays["seat"].tolist()) if arrays["seat"].size else None,
        )


def load_curves(folder: Path) -> Tensors:
    return _group("curves/", _read_npz(folder / "trajectory.npz", "curves/"))


def load_outputs(folder: Path) -> tuple[Array, Array]:
    """Return a trial's outputs for the validation rows and for the test rows."""
    arrays = _read_npz(folder / "trajectory.npz", ("validation_outputs", "test_outputs"))
    return arrays["validation_outputs"], arrays["test_outputs"]


def _read_npz(file: Path, prefix: str | tuple[str, ...] = "") -> Tensors:
    with translate_read_errors(file.parents[1]), np.load(file) as arrays:
        return {key: arrays[key] for key in arrays if key.startswith(prefix)}


def _stacked_checkpoints(states: list[State]) -> Iterator[tuple[str, Array]]:
    """Yield each tensor stacked over the checkpoints, one at a time so that memory stays small."""
    by_state = [state.tensors() for state in states]
    for kind, names in by_state[0].items() if states else ():
        for name in names:
            yield f"checkpoints/{kind}/{name}", np.stack([each[kind][name] for each in by_state])


def _unstack_states(arrays: Tensors, steps: list[int]) -> list[State]:
    kinds = dict.fromkeys(key.partition("/")[0] for key in arrays)
    tensors = {kind: _group(f"{kind}/", arrays) for kind in kinds}
    return [State.of(step, tensors).map(itemgetter(index)) for index, step in enumerate(steps)]


def _group(prefix: str, arrays: Tensors) -> Tensors:
    """Return the arrays whose keys start with the prefix, and remove it from the keys."""
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}

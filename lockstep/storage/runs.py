"""A run's folder. It is made before training, and gains a folder for each trial that finishes."""

import shutil
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path

import pandas as pd
import yaml

from lockstep.runs.run import Attempt, Result, Run
from lockstep.storage.checksums import is_intact
from lockstep.storage.histories import load_curves
from lockstep.storage.records import (
    Unreadable,
    as_a,
    new_name,
    read_record,
    reading,
    write_record,
    written_whole,
)
from lockstep.storage.trials import load_result
from lockstep.storage.unlogged import mark_unlogged


def begin_run(job_folder: Path, attempt: Attempt) -> Run:
    folder = job_folder / new_name(attempt.impl, attempt.started)
    with written_whole(folder) as draft:
        write_record(draft / "run.json", vars(attempt))
        (draft / "config.yaml").write_bytes(_config_of(attempt))
        mark_unlogged(draft)
    return Run(folder, attempt, [])


def fail_run(run: Run, error: str) -> None:
    write_record(run.folder / "run.json", vars(run.attempt) | {"error": error})


def load_run(folder: Path, skip_unreadable: bool = False) -> Run:
    """With `skip_unreadable`, a trial whose scores can't be read counts as not finished."""

    def results_in(names: list[str]) -> Iterator[Result]:
        for trial in filter(Path.exists, (folder / name for name in names)):
            with suppress(Unreadable) if skip_unreadable else nullcontext(), reading(folder):
                yield load_result(trial)

    with reading(folder):
        facts = read_record(folder / "run.json")
        attempt = as_a(Attempt, facts)
    results = list(results_in([place.name for place in attempt.places]))
    return Run(folder, attempt, results, list(results_in(attempt.averages)), facts.get("error"))


def runs_in(job_folder: Path, impl: str) -> Iterator[Run]:
    """From the newest. One whose own record is damaged is as good as none."""
    for file in sorted(job_folder.glob(f"{impl}.*/run.json"), reverse=True):
        with suppress(Unreadable):
            yield load_run(file.parent, skip_unreadable=True)


def drop_damaged(run: Run) -> list[str]:
    """Delete each trial or average that has a damaged or missing file, and return their names.
    The run's config is written again if need be."""
    names = [*(place.name for place in run.attempt.places), *run.attempt.averages]
    folders = filter(Path.exists, (run.folder / name for name in names))
    damaged = [folder for folder in folders if not is_intact(folder)]
    for folder in damaged:
        shutil.rmtree(folder)
    config, content = run.folder / "config.yaml", _config_of(run.attempt)
    if not config.exists() or config.read_bytes() != content:
        config.write_bytes(content)
    return [folder.name for folder in damaged]


def impls_in(job_folder: Path) -> list[str]:
    return sorted({file.parent.name.partition(".")[0] for file in job_folder.glob("*/run.json")})


def mean_curves(run: Run) -> pd.DataFrame:
    """Over the trials, for the epochs that they all reached. The index is the epoch."""
    curves = [pd.DataFrame(load_curves(run.folder / each.place.name)) for each in run.results]
    if not curves or any(each.empty for each in curves):
        return pd.DataFrame()
    by_epoch = pd.concat(curves).groupby("epoch")
    means = by_epoch.mean().where(by_epoch.count() == len(curves))  # NaN if any trial's is
    return means[by_epoch.size() == len(curves)]


def _config_of(attempt: Attempt) -> bytes:
    config = {"impl": {attempt.impl: {"_target_": attempt.target}}, **attempt.settings}
    return yaml.safe_dump(config, sort_keys=False).encode()

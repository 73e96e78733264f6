"""A run's folder. It is made before training, and gains a folder for each trial that finishes."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd
import yaml

from lockstep.runs.run import Attempt, Run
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
    config = {"impl": {attempt.impl: {"_target_": attempt.target}}, **attempt.settings}
    with written_whole(folder) as draft:
        write_record(draft / "run.json", vars(attempt))
        (draft / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False), "utf-8")
        mark_unlogged(draft)
    return Run(folder, attempt, [])


def fail_run(run: Run, error: str) -> None:
    write_record(run.folder / "run.json", vars(run.attempt) | {"error": error})


def load_run(folder: Path) -> Run:
    with reading(folder):
        facts = read_record(folder / "run.json")
        attempt = as_a(Attempt, facts)
        trials = [folder / place.name for place in attempt.places]
        results = [load_result(trial) for trial in trials if trial.exists()]
        averages = [load_result(each) for name in attempt.averages for each in folder.glob(name)]
    return Run(folder, attempt, results, averages, facts.get("error"))


def runs_in(job_folder: Path, impl: str) -> Iterator[Run]:
    """From the newest. A damaged one is as good as none."""
    for file in sorted(job_folder.glob(f"{impl}.*/run.json"), reverse=True):
        with suppress(Unreadable):
            yield load_run(file.parent)


def impls_in(job_folder: Path) -> list[str]:
    return sorted({file.parent.name.partition(".")[0] for file in job_folder.glob("*/run.json")})


def mean_curves(run: Run) -> pd.DataFrame:
    """Over the trials, for the epochs that they all reached. The index is the epoch."""
    curves = [pd.DataFrame(load_curves(run.folder / each.place.name)) for each in run.results]
    if not curves or any(each.empty for each in curves):
        return pd.DataFrame()
    by_epoch = pd.concat(curves).groupby("epoch")
    return by_epoch.mean(skipna=False)[by_epoch.size() == len(curves)]

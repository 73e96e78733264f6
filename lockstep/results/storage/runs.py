"""A run's folder. It is made before training, and gains a folder for each trial that finishes."""

import shutil
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path

import pandas as pd
import yaml

from lockstep.results.run import Run, RunMetadata, TrialResult
from lockstep.results.storage.checksums import is_intact
from lockstep.results.storage.histories import load_curves
from lockstep.results.storage.records import (
    UnreadableResults,
    atomic_write,
    parse_record,
    read_record,
    timestamped_name,
    to_record,
    translate_read_errors,
    write_record,
)
from lockstep.results.storage.trials import load_result
from lockstep.results.storage.unlogged import mark_unlogged


def begin_run(job_folder: Path, metadata: RunMetadata) -> Run:
    folder = job_folder / timestamped_name(metadata.impl, metadata.started)
    with atomic_write(folder) as draft:
        write_record(draft / "run.json", to_record(metadata))
        (draft / "config.yaml").write_bytes(_config_of(metadata))
        mark_unlogged(draft)
    return Run(folder, metadata, [])


def fail_run(run: Run, error: str) -> None:
    write_record(run.folder / "run.json", to_record(run.metadata) | {"error": error})


def load_run(folder: Path, skip_unreadable: bool = False) -> Run:
    """With `skip_unreadable`, a trial whose scores can't be read counts as not finished."""

    def results_in(names: list[str]) -> Iterator[TrialResult]:
        for trial in filter(Path.exists, (folder / name for name in names)):
            with (
                suppress(UnreadableResults) if skip_unreadable else nullcontext(),
                translate_read_errors(folder),
            ):
                yield load_result(trial)

    with translate_read_errors(folder):
        facts = read_record(folder / "run.json")
        metadata = parse_record(RunMetadata, facts)
    results = list(results_in([trial_id.name for trial_id in metadata.trial_ids]))
    return Run(folder, metadata, results, list(results_in(metadata.averages)), facts.get("error"))


def list_runs(job_folder: Path, impl: str) -> Iterator[Run]:
    """From the newest. One whose own record is damaged is as good as none."""
    for file in sorted(job_folder.glob(f"{impl}.*/run.json"), reverse=True):
        with suppress(UnreadableResults):
            yield load_run(file.parent, skip_unreadable=True)


def delete_damaged_trials(run: Run) -> list[str]:
    """Delete each trial or average that has a damaged or missing file, and return their names.
    The run's config is written again if need be."""
    names = [*(trial_id.name for trial_id in run.metadata.trial_ids), *run.metadata.averages]
    folders = filter(Path.exists, (run.folder / name for name in names))
    damaged = [folder for folder in folders if not is_intact(folder)]
    for folder in damaged:
        shutil.rmtree(folder)
    config, content = run.folder / "config.yaml", _config_of(run.metadata)
    if not config.exists() or config.read_bytes() != content:
        config.write_bytes(content)
    return [folder.name for folder in damaged]


def list_impls(job_folder: Path) -> list[str]:
    return sorted({file.parent.name.partition(".")[0] for file in job_folder.glob("*/run.json")})


def mean_curves(run: Run) -> pd.DataFrame:
    """Over the trials, for the epochs that they all reached. The index is the epoch."""
    curves = [pd.DataFrame(load_curves(run.folder / each.trial_id.name)) for each in run.results]
    if not curves or any(each.empty for each in curves):
        return pd.DataFrame()
    by_epoch = pd.concat(curves).groupby("epoch")
    return by_epoch.mean(skipna=False)[by_epoch.size() == len(curves)]


def _config_of(metadata: RunMetadata) -> bytes:
    config = {"impl": {metadata.impl: {"_target_": metadata.target}}, **metadata.settings}
    return yaml.safe_dump(config, sort_keys=False).encode()

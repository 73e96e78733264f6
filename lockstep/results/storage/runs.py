"""A run's folder. It is made before training, and gains a folder for each trial that finishes."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd
import yaml

from lockstep.results.run import Run, RunMetadata, TrialResult
from lockstep.results.storage import records
from lockstep.results.storage.checksums import is_intact
from lockstep.results.storage.histories import load_curves
from lockstep.results.storage.labels import Labels, save_labels
from lockstep.results.storage.trials import load_result
from lockstep.results.storage.unlogged import mark_unlogged


def begin_run(job_folder: Path, metadata: RunMetadata, labels: Labels) -> Run:
    """Create a run's folder, with its metadata, config and labels but no trials yet."""
    folder = job_folder / records.timestamped_name(metadata.impl, metadata.started)
    with records.atomic_write(folder) as draft:
        records.write_record(draft / "run.json", records.to_record(metadata))
        (draft / "config.yaml").write_bytes(_config_yaml(metadata))
        save_labels(draft, labels)
        mark_unlogged(draft)
    return Run(folder, metadata, [])


def fail_run(run: Run, error: str) -> None:
    record = records.to_record(run.metadata) | {"error": error}
    records.write_record(run.folder / "run.json", record)


def load_run(folder: Path, skip_unreadable: bool = False) -> Run:
    """Load a run. With `skip_unreadable`, a trial that can't be read counts as unfinished."""
    ignored = records.READ_ERRORS if skip_unreadable else ()

    def load_results(names: list[str]) -> Iterator[TrialResult]:
        for trial in filter(Path.exists, (folder / name for name in names)):
            with records.translate_read_errors(folder), suppress(*ignored):
                yield load_result(trial)

    with records.translate_read_errors(folder):
        record = records.read_record(folder / "run.json")
        metadata = records.parse_record(RunMetadata, record)
    results = list(load_results([trial_id.name for trial_id in metadata.trial_ids]))
    averages = list(load_results(metadata.averages))
    return Run(folder, metadata, results, averages, record.get("error"))


def list_runs(job_folder: Path, impl: str) -> Iterator[Run]:
    """Yield an implementation's runs of a job, newest first, skipping any with a bad run.json."""
    for file in sorted(job_folder.glob(f"{impl}.*/run.json"), reverse=True):
        with suppress(records.UnreadableResults):
            yield load_run(file.parent, skip_unreadable=True)


def delete_damaged_trials(run: Run) -> list[str]:
    """Delete damaged trials and averages, restore config.yaml, and return the deleted names."""
    names = [*(trial_id.name for trial_id in run.metadata.trial_ids), *run.metadata.averages]
    folders = filter(Path.exists, (run.folder / name for name in names))
    damaged = [folder for folder in folders if not is_intact(folder)]
    for folder in damaged:
        shutil.rmtree(folder)
    config, content = run.folder / "config.yaml", _config_yaml(run.metadata)
    if not config.exists() or config.read_bytes() != content:
        config.write_bytes(content)
    return [folder.name for folder in damaged]


def list_impls(job_folder: Path) -> list[str]:
    return sorted({file.parent.name.partition(".")[0] for file in job_folder.glob("*/run.json")})


def mean_curves(run: Run) -> pd.DataFrame:
    """Return the mean curves of a run's trials, indexed by the epochs that they all reached."""
    curves = [pd.DataFrame(load_curves(run.folder / r.trial_id.name)) for r in run.results]
    if not curves or any(frame.empty for frame in curves):
        return pd.DataFrame()
    by_epoch = pd.concat(curves).groupby("epoch")
    means = by_epoch.mean().where(by_epoch.count() == len(curves))  # NaN if any trial has NaN
    return means[by_epoch.size() == len(curves)]


def _config_yaml(metadata: RunMetadata) -> bytes:
    config = {"impl": {metadata.impl: {"_target_": metadata.target}}, **metadata.settings}
    return yaml.safe_dump(config, sort_keys=False).encode()

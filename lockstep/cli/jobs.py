"""Running the jobs of a command, and reporting on them."""

import shlex
import sys
from itertools import count
from pathlib import Path

from lockstep.cli.program import program
from lockstep.config.launch import Command
from lockstep.config.schema import Config
from lockstep.data.arrays import Data
from lockstep.data.prepare import prepare
from lockstep.data.sources import load_table
from lockstep.errors import LockstepError
from lockstep.report.outcome import Outcome
from lockstep.report.terminal import print_outcome, progress_bar, shortened
from lockstep.runs.job import Job
from lockstep.workers.pool import Workers


def run_jobs(command: Command, workers: Workers) -> list[Outcome | LockstepError]:
    numbers, jobs = count(1), len(command.configs)

    def data_for(config: Config) -> Data:
        return prepare(load_table(config.dataset, command.results / "data"), config)

    def run(config: Config, overrides: list[str]) -> Outcome:
        position = f" ({next(numbers)} of {jobs})" if jobs > 1 else ""
        with progress_bar(f"Loading{position}"):
            job = Job(config, data_for(config))
            for name, target in config.targets.items():
                workers.get(name, target, config.threads)
            # MLflow and matplotlib are imported while the workers import their frameworks.
            from lockstep.pipeline import Pipeline

        return Pipeline(job, overrides, command.results, workers, position).run()

    if jobs == 1:
        return command.launch(run)

    # A missing file, or a config that doesn't suit its data, must not wait until its job's turn.
    by_data: dict[str, list[Config]] = {}
    for config in command.configs:
        by_data.setdefault(repr((config.dataset, config.split)), []).append(config)
    for configs in by_data.values():
        data = data_for(configs[0])
        for config in configs:
            Job(config, data)

    endings = command.launch(run)
    if not command.configs[0].figures:
        return endings
    from lockstep.sweeps import add_sweep_figures

    return add_sweep_figures(endings, command.results, command.name)


def report(endings: list[Outcome | LockstepError], results: Path) -> int:
    """Print the outcomes that no later one covers. Return the exit status."""
    outcomes = [ending for ending in endings if isinstance(ending, Outcome)]
    last: list[Outcome] = []
    for outcome in outcomes:
        if outcome.measures:
            last = [*(earlier for earlier in last if not outcome.covers(earlier)), outcome]
    for outcome in last:
        trained = {name for each in outcomes if each.job == outcome.job for name in each.trained}
        print_outcome(outcome, trained)
        print()
    for figure in dict.fromkeys(each.sweep_figure for each in last if each.sweep_figure):
        print(f"The jobs side by side: {shortened(figure)}")
    if last:
        folder = str(shortened(results))
        option = "" if folder == "results" else f" --results {shlex.quote(folder)}"
        print(f"See it in MLflow: {program()} ui{option}", flush=True)

    errors = [ending for ending in endings if isinstance(ending, LockstepError)]
    errors += [error for outcome in outcomes for error in outcome.errors]
    for message in dict.fromkeys(map(str, errors)):
        print(f"error: {message}", file=sys.stderr)
    verdicts = [outcome.verdict for outcome in last if outcome.verdict]
    return max([int(any(verdict.failed for verdict in verdicts)), *(e.status for e in errors)])

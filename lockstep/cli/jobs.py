"""Running the jobs of a command, and reporting on them."""

import shlex
import sys
from itertools import count
from pathlib import Path

from lockstep.cli.program import program
from lockstep.config.launch import Command
from lockstep.config.schema import Config
from lockstep.data.prepare import prepare
from lockstep.data.sources import load_table
from lockstep.errors import LockstepError
from lockstep.report.outcome import Outcome
from lockstep.report.terminal import print_outcome, progress_bar, shortened
from lockstep.runs.job import Job
from lockstep.workers.pool import Workers


def run_jobs(command: Command, workers: Workers) -> list[Outcome | LockstepError]:
    numbers = count(1)

    def job_for(config: Config) -> Job:
        return Job(config, prepare(load_table(config.dataset, command.results / "data"), config))

    def run(config: Config, overrides: list[str]) -> Outcome:
        position = f" ({next(numbers)} of {len(command.configs)})" if command.sweep else ""
        with progress_bar(f"Loading{position}"):
            job = job_for(config)
            for name, impl in config.impl.items():
                workers.get(name, impl.target, config.threads)
            # MLflow and matplotlib are imported while the workers import their frameworks.
            from lockstep.pipeline import Pipeline

        return Pipeline(job, overrides, command.results, workers, position).run()

    if command.sweep:  # a missing file or an impossible split must not wait until its job's turn
        for config in {repr((c.dataset, c.split)): c for c in command.configs}.values():
            job_for(config)
    return command.launch(run)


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

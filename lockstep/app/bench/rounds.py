"""From a `bench` command to its figures."""

from itertools import count, product
from pathlib import Path

from lockstep.app.bench import machine
from lockstep.app.bench.benchmark import Benchmark
from lockstep.app.bench.ratios import Figures, figures_of
from lockstep.app.bench.timer import Timer
from lockstep.app.pipeline.task import JobFactory
from lockstep.config.schema import Config
from lockstep.core.progress import progress_bar
from lockstep.errors import BadInput
from lockstep.results.run import library_versions


def bench(jobs: list[tuple[list[str], Config]], repeats: int, results: Path) -> Figures:
    """Each job comes with the overrides that define it."""
    threads, cores = max(config.threads for _, config in jobs), len(machine.cores())
    if threads > cores:
        raise BadInput(f"threads={threads} would share the {cores} cores that there are.")
    tables, timer = JobFactory(results / "data"), Timer(results / "logs")
    with progress_bar("Loading"):
        races = [Benchmark(config, tables.job(config).folds, timer) for _, config in jobs]
    total = repeats * sum(len(race.timings(results)) for race in races)
    with progress_bar(f"Taking {total} timings") as progress:
        done = count(1)
        for number, race in product(range(repeats), races):
            race.round(number, results, tick=lambda: progress(next(done) / total))
    return {
        "machine": machine.description(),
        "versions": library_versions(),
        "repeats": repeats,
        "pinned": machine.CAN_PIN,
        "most_lost_to_other_programs": timer.most_lost,
        "jobs": [
            figures
            for (overrides, _), race in zip(jobs, races, strict=True)
            for figures in figures_of(race, overrides)
        ],
    }

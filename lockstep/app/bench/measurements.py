"""Running the benchmarks, and summarising their times as the data that `bench --json` prints."""

from collections.abc import Iterable
from itertools import count, product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from lockstep.app.bench import machine
from lockstep.app.bench.benchmark import Baseline, Benchmark, Case
from lockstep.app.bench.commands import CommandTimer
from lockstep.app.bench.timer import Seconds, Timer
from lockstep.app.pipeline.task import JobFactory
from lockstep.config.schema import Config
from lockstep.core.child_process import available_cores
from lockstep.core.progress import progress_bar
from lockstep.errors import BadInput
from lockstep.results.run import library_versions

Measurements = dict[str, Any]


def measure(
    jobs: list[tuple[list[str], Config]], repeats: int, results: Path, whole_commands: bool
) -> Measurements:
    """Time each job, given as its overrides and config, for `repeats` rounds."""
    threads, cores = max(config.threads for _, config in jobs), len(available_cores())
    if threads > cores:
        raise BadInput(f"threads={threads} exceeds the available cores. Use at most {cores}.")
    factory, timer = JobFactory(results / "data"), Timer(results / "logs")
    with progress_bar("Loading"):
        benchmarks = [Benchmark(config, factory.job(config).folds, timer) for _, config in jobs]
    total = repeats * sum(len(benchmark.timings) for benchmark in benchmarks)
    with (
        progress_bar("Timing") as progress,
        TemporaryDirectory(dir=results, prefix=".bench-") as folder,
    ):
        done, command_timer = count(1), CommandTimer(Path(folder), results / "data")
        for number, benchmark in product(range(repeats), benchmarks):
            benchmark.run_round(number, results, on_timing=lambda: progress(next(done) / total))
            if whole_commands:
                benchmark.time_commands(command_timer)
    return {
        "machine": machine.description(),
        "versions": library_versions(),
        "repeats": repeats,
        "pinned": machine.CAN_PIN,
        "most_lost_to_other_programs": timer.max_share_lost,
        "jobs": [
            summarize_case(benchmark, case, overrides)
            for (overrides, _), benchmark in zip(jobs, benchmarks, strict=True)
            for case in benchmark.cases
        ],
    }


def summarize_case(benchmark: Benchmark, case: Case, overrides: list[str]) -> Measurements:
    impls = benchmark.job.config.impl
    return {
        "overrides": overrides,
        "description": benchmark.job.description,
        "trials_in_the_job": len(benchmark.job.trial_ids),
        "trials": len(case.job.trial_ids),
        "steps": case.job.first_trial.plan().total_steps,
        "early_stopping_ignored": benchmark.early_stopping_ignored,
        "implementations": {impl: _summarize_impl(benchmark, case, impl) for impl in impls},
        "verdict": _summarize_verdict(case),
    }


def median_and_range(values: Iterable[float]) -> Measurements:
    rounds = list(values)
    return {"median": median(rounds), "low": min(rounds), "high": max(rounds), "rounds": rounds}


def compile_plus_train(rounds: list[Seconds]) -> np.ndarray:
    return np.array([seconds.get("compile", 0) + seconds["train"] for seconds in rounds])


def _summarize_impl(benchmark: Benchmark, case: Case, impl: str) -> Measurements:
    """Return an implementation's times and ratios. The key "usual" holds its baseline."""
    baseline = benchmark.baselines.get(impl)
    summary = _summarize_rounds(case.seconds[impl], case, baseline)
    if warm_rounds := case.warm_seconds.get(impl):
        summary["warm"] = _summarize_rounds(warm_rounds, case, baseline)
    if commands := case.command_seconds.get(impl):
        summary["command"] = median_and_range(commands)
    if baseline is None:
        return summary | {"usual": None, "no_usual": benchmark.why_no_baseline[impl]}
    if commands and (one_seed := benchmark.cases[0].command_seconds.get(impl)):
        added = np.subtract(commands, one_seed)  # which leaves out the start-up, as baselines do
        if (added > 0).all():
            summary["command_speedup"] = median_and_range(_for_all_trials(baseline, case) / added)
    phases = _by_phase(baseline.seconds, ("import", "train"))
    return summary | {"usual": {"name": baseline.name, "seconds": phases}}


def _summarize_rounds(rounds: list[Seconds], case: Case, baseline: Baseline | None) -> Measurements:
    # Each ratio is taken within a round, when the machine was in the same state for both sides.
    totals = compile_plus_train(rounds)
    fastest = np.min([compile_plus_train(others) for others in case.seconds.values()], axis=0)
    return {
        "seconds": _by_phase(rounds, ("import", "compile", "train", "predict")),
        "over_fastest": median_and_range(totals / fastest),
        "speedup": median_and_range(_for_all_trials(baseline, case) / totals) if baseline else None,
    }


def _for_all_trials(baseline: Baseline, case: Case) -> np.ndarray:
    """Return the seconds that the baseline would take for the case's trials, by round."""
    return len(case.job.trial_ids) * compile_plus_train(baseline.seconds)


def _by_phase(rounds: list[Seconds], phases: tuple[str, ...]) -> Measurements:
    return {phase: median_and_range(seconds[phase] for seconds in rounds) for phase in phases}


def _summarize_verdict(case: Case) -> Measurements:
    """Return the first round's verdict, and the time that recording and comparing added."""
    assert case.verdict
    first_round = [rounds[0] for rounds in case.seconds.values()]
    added = case.compare_seconds + sum(seconds["record"] for seconds in first_round)
    share = added / sum(seconds["train"] for seconds in first_round)
    verdict = {"kind": case.verdict.kind, "sentence": case.verdict.sentence}
    return verdict | {"seconds": added, "share_of_training": share}

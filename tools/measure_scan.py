"""Time JAX on the churn job beside a hand-written `lax.scan`, which is `rivals/scan.py`."""

import json
import subprocess
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from lockstep.app.bench import machine
from lockstep.app.bench.benchmark import Benchmark, Case
from lockstep.app.bench.measurements import compile_plus_train, median_and_range
from lockstep.app.bench.timer import Seconds, Timer
from lockstep.app.cli.bench import STANDARD_JOBS
from lockstep.app.pipeline.task import JobFactory
from lockstep.config.launch import Command
from lockstep.core.child_process import python_environment
from tools import ROOT

CHURN_JOB = [*STANDARD_JOBS[0].split(), "impl=jax"]


def measure(repeats: int) -> dict[str, Any]:
    """Return the seconds and the speed-ups for one seed, and for all the job's seeds."""
    [config] = Command(CHURN_JOB).configs
    rival: dict[Case, list[Seconds]] = defaultdict(list)
    with TemporaryDirectory() as name:
        folder = Path(name)
        folds, timer = JobFactory(folder / "data").job(config).folds, Timer(folder / "logs")
        cases = Benchmark(config, folds, timer).cases
        for number in range(repeats):
            for case in cases:
                timings = [
                    partial(case.time, timer, "jax", folder / str(number)),
                    partial(time_rival, case, folder / "rows.npz", rival[case]),
                ]
                for timing in reversed(timings) if number % 2 else timings:
                    timing()
    return {"scan": [summarize(case, rival[case]) for case in cases]}


def time_rival(case: Case, file: Path, rounds: list[Seconds]) -> None:
    """Have the script train on the case's rows on one core, and add its times to `rounds`."""
    trial, seeds = case.job.first_trial, len(case.job.trial_ids)
    np.savez(file, x=trial.data.train.x, y=trial.data.train.y)
    command = [sys.executable, str(ROOT / "tools/rivals/scan.py"), str(file), str(seeds)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=python_environment(1)) as process:
        machine.pin(process.pid, 1)
        printed, _ = process.communicate()
    if process.returncode:
        raise SystemExit("rivals/scan.py failed.")
    rounds.append(json.loads(printed))
    if rounds[-1]["steps"] != trial.plan().total_steps:
        raise SystemExit("rivals/scan.py no longer takes the steps of the churn job.")


def summarize(case: Case, rival: list[Seconds]) -> dict[str, Any]:
    theirs = compile_plus_train(rival)
    summary = {
        "trials": len(case.job.trial_ids),
        "rival": {key: median_and_range(s[key] for s in rival) for key in ("compile", "train")},
    }
    for cache, rounds in (("empty", case.seconds["jax"]), ("warm", case.warm_seconds["jax"])):
        ours = compile_plus_train(rounds)
        summary[cache] = {
            "seconds": median_and_range(ours),
            "speedup": median_and_range(theirs / ours),
        }
    return summary

"""What a race comes to: ratios with their spread, as plain values."""

from collections.abc import Iterable
from statistics import median
from typing import Any

from lockstep.app.bench.benchmark import Benchmark, Case
from lockstep.app.bench.timer import Seconds

Figures = dict[str, Any]


def figures_of(race: Benchmark, overrides: list[str]) -> list[Figures]:
    """One for the first trial alone, and one for all the trials if there are several."""
    return [
        {
            "overrides": overrides,
            "description": race.job.description,
            "trials_in_the_job": len(race.job.trial_ids),
            "trials": len(heat.job.trial_ids),
            "steps": heat.job.first.plan().total_steps,
            "early_stopping_ignored": race.stops_early,
            "implementations": {impl: _row(race, heat, impl) for impl in race.job.config.impl},
            **_verdict(heat),
        }
        for heat in race.heats
    ]


def spread(values: Iterable[float]) -> Figures:
    rounds = list(values)
    return {"median": median(rounds), "low": min(rounds), "high": max(rounds), "rounds": rounds}


def _row(race: Benchmark, heat: Case, impl: str) -> Figures:
    """A ratio is taken within each round, where both sides met the machine in the same state."""
    own = _totals(heat.seconds[impl])
    fastest = map(min, zip(*map(_totals, heat.seconds.values()), strict=True))
    row = {
        "seconds": _phases(heat.seconds[impl], ("import", "compile", "train", "predict")),
        "over_fastest": spread(mine / best for mine, best in zip(own, fastest, strict=True)),
    }
    if impl not in race.usual:
        return row | {"usual": None, "speedup": None, "no_usual": race.no_usual[impl]}
    once, trials = race.usual_seconds[impl], len(heat.job.trial_ids)
    usual = {"name": race.usual[impl].name, "seconds": _phases(once, ("import", "train"))}
    ratios = (trials * theirs / mine for theirs, mine in zip(_totals(once), own, strict=True))
    return row | {"usual": usual, "speedup": spread(ratios)}


def _totals(rounds: list[Seconds]) -> list[float]:
    return [seconds.get("compile", 0) + seconds["train"] for seconds in rounds]


def _phases(rounds: list[Seconds], phases: tuple[str, ...]) -> Figures:
    return {phase: spread(seconds[phase] for seconds in rounds) for phase in phases}


def _verdict(heat: Case) -> Figures:
    """It is that of the first round."""
    assert heat.verdict
    first = [rounds[0] for rounds in heat.seconds.values()]
    spent = heat.comparing + sum(seconds["record"] for seconds in first)
    share = spent / sum(seconds["train"] for seconds in first)
    verdict = {"kind": heat.verdict.kind, "sentence": heat.verdict.sentence}
    return {"verdict": verdict | {"seconds": spent, "share_of_training": share}}

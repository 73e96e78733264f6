"""What competes in a table: one implementation or baseline, on one config."""

from dataclasses import dataclass, replace

from lockstep.config.overrides import baseline_overrides, overrides_by_key
from lockstep.results.outcome import JobOutcome
from lockstep.results.run import Run, TrialResult
from lockstep.verdict.overall import count_verdicts

SEED_KEYS = ("seed", "split.seed")


@dataclass(frozen=True)
class Entry:
    overrides: dict[str, str]
    impl: str
    verdict: str  # empty for a baseline
    runs: list[Run]  # none if it failed, and several if it is pooled
    is_baseline: bool = False

    @property
    def results(self) -> list[TrialResult]:
        """Each seed on each split once, though pooled jobs may overlap."""
        every = (result for run in self.runs for result in run.scored)
        return list({each.pairing_key: each for each in every}.values())


def entries_of(outcomes: list[JobOutcome]) -> list[Entry]:
    """A baseline appears once, however many jobs it serves."""
    networks, baselines = [], {}
    for outcome in outcomes:
        overrides, runs = (
            overrides_by_key(outcome.overrides),
            {run.impl: run for run in outcome.own_runs},
        )
        kind = outcome.verdict.kind if outcome.verdict else "failed"
        networks += [Entry(overrides, impl, kind, [run]) for impl, run in runs.items()]
        networks += [Entry(overrides, i, "failed", []) for i in outcome.asked if i not in runs]
        for run in outcome.baselines:
            overrides = overrides_by_key(baseline_overrides(outcome.overrides))
            baselines[run.name] = Entry(overrides, run.impl, "", [run], is_baseline=True)
    return [*networks, *baselines.values()]


def pooled(entries: list[Entry]) -> list[Entry]:
    """Those that differ only in their seeds, as one. It fails if any of them did, since a mean of
    the others might flatter."""
    pools: dict[tuple[object, ...], list[Entry]] = {}
    for entry in entries:
        others = {key: value for key, value in entry.overrides.items() if key not in SEED_KEYS}
        pools.setdefault((entry.impl, *others.items()), []).append(replace(entry, overrides=others))
    return [
        replace(
            pool[0],
            verdict=next(iter(count_verdicts(entry.verdict for entry in pool)), ""),
            runs=[run for each in pool for run in each.runs] if all(e.runs for e in pool) else [],
        )
        for pool in pools.values()
    ]


def agreeing(entries: list[Entry]) -> list[list[Entry]]:
    """Implementations that did the same computation, or failed together, are one competitor."""
    groups: dict[object, list[Entry]] = {}
    for entry in entries:
        jobs = frozenset(run.metadata.job for run in entry.runs)
        together = entry.verdict == "agree" or not entry.runs
        key = (jobs, *entry.overrides.items()) if together else object()
        groups.setdefault(key, []).append(entry)
    return list(groups.values())


def varied_keys(entries: list[Entry]) -> list[str]:
    typed = [entry.overrides for entry in entries if not entry.is_baseline]
    keys = dict.fromkeys(key for overrides in typed for key in overrides)
    return [key for key in keys if len({overrides.get(key) for overrides in typed}) > 1]

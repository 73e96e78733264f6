"""The entries of a ranking, and how they are grouped into rows."""

from dataclasses import dataclass, replace

from lockstep.config.overrides import baseline_overrides, overrides_by_key
from lockstep.results.outcome import JobOutcome
from lockstep.results.run import Run, TrialResult
from lockstep.verdict.overall import count_verdicts

SEED_KEYS = ("seed", "split.seed")


@dataclass(frozen=True)
class Entry:
    """One implementation or baseline on one config."""

    overrides: dict[str, str]
    impl: str
    verdict: str  # empty for a baseline
    runs: list[Run]  # none if it failed, and several if it is pooled over seeds
    is_baseline: bool = False

    @property
    def results(self) -> list[TrialResult]:
        """Return one result for each split and seed, even if pooled jobs overlap."""
        results = (result for run in self.runs for result in run.scored_results)
        return list({result.pairing_key: result for result in results}.values())


def collect_entries(jobs: list[JobOutcome]) -> list[Entry]:
    """Return an entry for each implementation of each job, then one for each baseline run."""
    networks, baselines = [], {}
    for job in jobs:
        overrides = overrides_by_key(job.overrides)
        verdict = job.verdict.kind if job.verdict else "failed"
        runs = {run.impl: run for run in job.requested_runs}
        networks += [Entry(overrides, impl, verdict, [run]) for impl, run in runs.items()]
        networks += [Entry(overrides, impl, "failed", []) for impl in job.asked if impl not in runs]
        for run in job.baselines:
            overrides = overrides_by_key(baseline_overrides(job.overrides))
            baselines[run.name] = Entry(overrides, run.impl, "", [run], is_baseline=True)
    return [*networks, *baselines.values()]


def pool_seeds(entries: list[Entry]) -> list[Entry]:
    """Merge the entries that differ only in their seeds."""
    pools: dict[tuple[object, ...], list[Entry]] = {}
    for entry in entries:
        others = {key: value for key, value in entry.overrides.items() if key not in SEED_KEYS}
        pools.setdefault((entry.impl, *others.items()), []).append(replace(entry, overrides=others))
    merged = []
    for pool in pools.values():
        worst_verdict = next(iter(count_verdicts(entry.verdict for entry in pool)), "")
        # One failed seed fails the pool, since the mean of the others could be too optimistic.
        failed = not all(entry.runs for entry in pool)
        runs = [] if failed else [run for entry in pool for run in entry.runs]
        merged.append(replace(pool[0], verdict=worst_verdict, runs=runs))
    return merged


def group_agreeing(entries: list[Entry]) -> list[list[Entry]]:
    """Group a job's implementations if they did the same computation, or if they failed."""
    groups: dict[object, list[Entry]] = {}
    for entry in entries:
        jobs = frozenset(run.metadata.job for run in entry.runs)
        shares_row = entry.verdict == "agree" or not entry.runs
        key = (jobs, *entry.overrides.items()) if shares_row else object()
        groups.setdefault(key, []).append(entry)
    return list(groups.values())


def varied_keys(entries: list[Entry]) -> list[str]:
    """Return the config keys whose values differ between the networks."""
    networks = [entry.overrides for entry in entries if not entry.is_baseline]
    keys = dict.fromkeys(key for overrides in networks for key in overrides)
    return [key for key in keys if len({overrides.get(key) for overrides in networks}) > 1]

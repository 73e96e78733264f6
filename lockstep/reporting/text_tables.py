"""A job's tables as text, the same for the terminal and for the HTML report."""

from statistics import fmean
from typing import NamedTuple

from lockstep.core.metrics import METRICS, Metric
from lockstep.results.outcome import JobOutcome
from lockstep.results.run import Run, TrialResult
from lockstep.results.summary.estimates import Estimate, estimate_metric

SHOWN_METRICS = {
    f"test_{name}": METRICS[name] for name in ("accuracy", "auc", "rmse", "r2", "loss")
}
TIME_TITLES = {f"time_{phase}_s": phase for phase in ("import", "compile", "train", "predict")}
NUMERIC_HEADINGS = {*(metric.title for metric in METRICS.values()), *TIME_TITLES.values()}
NUMERIC_HEADINGS |= {"#", "trials", "validation", "test", "difference", "peak memory"}
NUMERIC_HEADINGS |= {"rise in error if shuffled"}


class TextTable(NamedTuple):
    headings: list[str]
    rows: list[list[str]]

    @classmethod
    def from_rows(cls, rows: list[dict[str, str]]) -> "TextTable":
        """Build a table from rows that map headings to cells, and drop the empty columns."""
        all_headings = dict.fromkeys(heading for row in rows for heading in row)
        headings = [heading for heading in all_headings if any(row.get(heading) for row in rows)]
        return cls(headings, [[row.get(heading, "") for heading in headings] for row in rows])


def format_estimate(estimate: Estimate | None, metric: Metric, sign: str = "") -> str:
    """Return the mean, followed by ± half its confidence interval if it has one."""
    if estimate is None:
        return ""
    mean = format(estimate.mean, sign + metric.format_spec)
    if not estimate.has_interval:
        return mean
    half_width = estimate.ci_half_width
    if metric.format_spec.endswith("g"):
        half_width = float(f"{half_width:.2g}")
    return f"{mean} ± {half_width:{metric.format_spec}}"


def total_seconds(results: list[TrialResult]) -> dict[str, float]:
    """Return the time of each phase that was measured, summed over the trials."""
    return {
        phase: sum(result.cost.get(key, 0) for result in results)
        for key, phase in TIME_TITLES.items()
        if any(key in result.cost for result in results)
    }


def scores_table(job: JobOutcome, baselines: list[Run], with_times: bool) -> TextTable:
    """Return the test scores of a job's runs, of its baselines and of a constant prediction."""
    rows = []
    for run in job.runs + baselines:
        row = {"": run.impl}
        for key, metric in SHOWN_METRICS.items():
            row[metric.title] = format_estimate(estimate_metric(run.scored_results, key), metric)
        seconds = total_seconds(run.results) if with_times else {}
        for phase in ("import", "compile", "train"):
            row[phase] = f"{seconds[phase]:.2f}s" if phase in seconds else ""
        rows.append(row)
    naive = [result.naive_scores for result in job.runs[0].results]
    naive_row = {
        metric.title: format(fmean(scores[key] for scores in naive), metric.format_spec)
        for key, metric in SHOWN_METRICS.items()
        if all(key in scores for scores in naive)
    }
    if naive_row:
        label = "majority class" if "accuracy" in naive_row else "training mean"
        rows.append({"": label} | naive_row)
    return TextTable.from_rows(rows)


def scores_note(job: JobOutcome) -> str:
    """Say what the numbers in `scores_table` are."""
    run, results = job.runs[0], job.runs[0].scored_results
    if not any(result.test_rows for result in results):
        return "There are no test rows to score."
    note = "Scores are on the test rows"
    if run.metadata.settings["train"]["keep"] == "best" and "best_epoch" in run.results[0].best:
        note += ", at the best validation epoch"
    if run.is_ensemble:
        note += f", for an ensemble of {len(run.results) // len(run.averages):,} seeds"
    if len(results) == 1:
        return f"{note}."
    folds = len({result.trial_id.fold for result in results})
    over = f"{folds:,} folds" if folds > 1 else f"{len(results):,} seeds on one split"
    return f"{note}.\nEach is the mean of {over}, ± its 95% confidence interval."


def conventions_table(job: JobOutcome) -> TextTable:
    rows = [{"convention": topic, **by_impl} for topic, by_impl in job.conventions]
    return TextTable.from_rows(rows)


def importance_table(importance: dict[str, float], max_rows: int) -> TextTable:
    rows = [[column, f"{increase:+z.1%}"] for column, increase in importance.items()]
    return TextTable(["column", "rise in error if shuffled"], rows[:max_rows])

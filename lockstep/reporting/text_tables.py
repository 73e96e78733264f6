"""Tables as text, the same for the terminal and for the report."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from lockstep.core.metrics import METRICS, Metric
from lockstep.core.text import join_with_and
from lockstep.results.conventions import Convention
from lockstep.results.outcome import JobOutcome
from lockstep.results.run import BUILT_IN_IMPLS, Run, TrialResult
from lockstep.results.summary.estimates import Estimate, estimate_of, is_one_split, shares_its_seeds
from lockstep.results.summary.ranking import RankedRow, Ranking

SHOWN = ("accuracy", "auc", "rmse", "r2", "loss")
TIMES = {"time_import_s": "import", "time_compile_s": "compile", "time_train_s": "train"}
TIMING_TITLES = TIMES | {"time_predict_s": "predict"}
NUMERIC_HEADINGS = {*(each.title for each in METRICS.values()), *TIMING_TITLES.values()}
NUMERIC_HEADINGS |= {"#", "trials", "validation", "test", "difference", "peak memory"}
NUMERIC_HEADINGS |= {"error when shuffled"}


class TextTable(NamedTuple):
    headings: list[str]
    rows: list[list[str]]

    @classmethod
    def of(cls, rows: list[dict[str, str]]) -> "TextTable":
        """Without the columns that are empty."""
        every = dict.fromkeys(heading for row in rows for heading in row)
        headings = [heading for heading in every if any(row.get(heading) for row in rows)]
        return cls(headings, [[row.get(heading, "") for heading in headings] for row in rows])


def with_interval(found: Estimate | None, metric: Metric, sign: str = "") -> str:
    if found is None:
        return ""
    mean = format(found.mean, sign + metric.form)
    if not found.has_interval:
        return mean
    ci_half_width = (
        float(f"{found.ci_half_width:.2g}") if metric.form.endswith("g") else found.ci_half_width
    )
    return f"{mean} ± {ci_half_width:{metric.form}}"


def scores_table(outcome: JobOutcome, others: list[Run], with_times: bool) -> TextTable:
    """A job's test scores, beside those of other runs and of a guess that ignores the inputs."""
    rows = [
        {"": run.impl} | _scores(run) | (_times(run) if with_times else {})
        for run in outcome.runs + others
    ]
    naive = [result.naive_scores for result in outcome.runs[0].results]
    means = {
        METRICS[name].title: f"{fmean(each[f'test_{name}'] for each in naive):{METRICS[name].form}}"
        for name in SHOWN
        if all(f"test_{name}" in each for each in naive)
    }
    if means:
        rows.append({"": "majority class" if "accuracy" in means else "mean"} | means)
    return TextTable.of(rows)


def _times(run: Run) -> dict[str, str]:
    totals = {title: run.total(cost) for cost, title in TIMES.items()}
    return {title: "" if total is None else f"{total:.2f}s" for title, total in totals.items()}


def interval_notes(outcome: JobOutcome) -> Iterator[str]:
    run = outcome.runs[0]
    if run.is_ensemble:
        seeds, splits = len(run.results) // len(run.averages), len(run.averages)
        over = f", as means of {splits:,} folds ± a 95% interval" if splits > 1 else ""
        yield f"Scores of the average of {seeds:,} seeds' predictions{over}."
    elif len(results := run.results) > 1:
        over = "the seeds, for this split alone" if is_one_split(results) else "the folds"
        yield f"Means of {len(results):,} trials, ± a 95% interval over {over}."


def conventions_table(outcome: JobOutcome) -> TextTable:
    headings = ["convention", *Convention._fields[1:]]
    return TextTable(headings, [list(row) for row in outcome.conventions])


def ranking_table(table: Ranking) -> TextTable:
    return TextTable.of([_ranked(row, table) for row in table.rows])


def row_label(row: RankedRow, table: Ranking) -> str:
    """What tells a row from the others."""
    typed = [
        f"{key}={row.entry.overrides[key]}" for key in table.keys if key in row.entry.overrides
    ]
    impls = {_impls(each) for each in table.rows if not each.entry.is_baseline}
    named = row.entry.is_baseline or len(impls) > 1 or not typed
    return " ".join([_impls(row)] * named + typed)


def paired_test_text(row: RankedRow, table: Ranking) -> str:
    if not (table.reference and row.test) or row.number == table.reference.number:
        return ""
    if not (row.answer and row.difference):
        return "can't tell: no shared trial"
    if row.difference.estimate.size > 1 and not row.difference.estimate.has_interval:
        return "can't tell: no spread"
    if row.answer.kind != "better":
        return row.answer.kind
    winner = row if table.metric.sign * row.difference.estimate.mean > 0 else table.reference
    return f"#{winner.number} is better"


def headline(table: Ranking) -> str | None:
    """The answers, in a sentence."""
    if not (first := table.reference):
        return None
    wording = {f"#{first.number} is better": "worse", "equivalent": "equivalent"}
    found = [paired_test_text(row, table) for row in table.rows]
    kinds = Counter(
        wording.get(each, "better" if each.endswith("better") else "can't tell")
        for each in filter(None, found)
    )
    counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
    return (
        f"On {table.dataset}, the first network is #{first.number}, {row_label(first, table)}. "
        f"The other rows beside it, in test {table.metric.title}: {counts}."
    )


def baseline_summary(table: Ranking) -> str | None:
    """Whether a network is worth it, in a sentence."""
    kinds: dict[str, list[str]] = {}
    for row in table.rows:
        if row.entry.is_baseline and row.answer and row.difference:
            side = "ahead of" if table.metric.sign * row.difference.estimate.mean < 0 else "behind"
            wording = {
                "better": "beats" if side == "ahead of" else "loses to",
                "equivalent": "is equivalent to",
                "can't tell": f"is {side if row.difference.estimate.mean else 'level with'}",
            }[row.answer.kind]
            kinds.setdefault(wording, []).append(row.entry.impl)
    unsure = ("is ahead of", "is behind")
    parts = [
        f"{wording} {join_with_and(names)}{', which may be chance' * (wording in unsure)}"
        for wording, names in kinds.items()
    ]
    return f"In test {table.metric.title}, the network {'; it '.join(parts)}." if parts else None


def importance_table(growth: dict[str, float], most: int) -> TextTable:
    rows = [[name, f"{share:+z.1%}"] for name, share in growth.items()]
    return TextTable(["column", "error when shuffled"], rows[:most])


def ranking_notes(table: Ranking) -> Iterator[str]:
    spread = [row.results for row in table.rows if row.test and row.test.has_interval]
    if spread:
        yield "± gives a 95% interval."
    if table.reference:
        yield (
            f"The difference is a row's test {table.metric.title} less that of "
            f"#{table.reference.number}, the first network, on the trials that they share."
        )
    if table.reference and not spread:
        yield "One trial can't tell two models apart. Add split.kind=cv, or seeds=10."
    elif table.reference:
        holm = f" Answers, unlike intervals, allow for {table.family:,} comparisons (Holm)."
        margin = format(table.margin, table.metric.form)
        yield f"Equivalent means surely within {margin}.{holm if table.family > 1 else ''}"
    yield from _caveats(table, spread)


def _caveats(table: Ranking, spread: list[list[TrialResult]]) -> Iterator[str]:
    differences = [row.difference for row in table.rows if row.difference]
    over_seeds = any(each.on_one_split and each.estimate.size > 1 for each in differences)
    if over_seeds or any(map(is_one_split, spread)):
        yield "Over seeds on one split, an answer holds for that split alone. Try split.kind=cv."
    if any(map(shares_its_seeds, spread)):
        yield (
            "Every split started from the same weights, so an answer holds for those alone. "
            "Run the sweep again, and each split gets its own."
        )
    splits = {frozenset(each.split_sha256 for each in row.results) for row in table.rows}
    if len(splits - {frozenset()}) > 1:
        yield "The jobs differ in their splits, so the ranks rest on different validation rows."
        if "dataset.drop" in table.keys:
            yield "Dropping a column makes more rows copies. split.copies=apart keeps one split."


def _scores(run: Run) -> dict[str, str]:
    return {
        METRICS[name].title: with_interval(estimate_of(run.scored, f"test_{name}"), METRICS[name])
        for name in SHOWN
    }


def _ranked(row: RankedRow, table: Ranking) -> dict[str, str]:
    metric, overrides = table.metric, row.entry.overrides
    return {
        "#": str(row.number),
        **{key: overrides.get(key, "") for key in table.keys},
        "impl": _impls(row),
        "verdict": row.entry.verdict,
        "trials": str(len(row.results)) if table.pooled_over else "",
        "validation": format(row.validation.mean, metric.form) if row.validation else "",
        "test": with_interval(row.test, metric),
        "difference": with_interval(row.difference and row.difference.estimate, metric, "+"),
        "answer": paired_test_text(row, table),
    }


def _impls(row: RankedRow) -> str:
    names = [entry.impl for entry in row.entries]
    return "all" if tuple(names) == BUILT_IN_IMPLS else ", ".join(names)

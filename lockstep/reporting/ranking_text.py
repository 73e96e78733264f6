"""A ranking as text: its table, its headline and its notes."""

import math
from collections.abc import Iterator

from lockstep.core.implementations import default_implementations
from lockstep.core.text import join_with_and
from lockstep.reporting.text_tables import TextTable, format_estimate
from lockstep.results.summary.estimates import splits_share_seeds
from lockstep.results.summary.ranking import RankedRow, Ranking

MAX_ROWS_NAMED = 3


def ranking_table(ranking: Ranking) -> TextTable:
    metric = ranking.metric
    rows = [
        {
            "#": str(row.number),
            **{key: row.entry.overrides.get(key, "") for key in ranking.keys},
            "impl": _impl_names(row),
            "verdict": row.entry.verdict,
            "trials": str(len(row.results)) if ranking.pooled_over else "",
            "validation": format(row.validation.mean, metric.format_spec) if row.validation else "",
            "test": format_estimate(row.test, metric),
            "difference": format_estimate(row.difference, metric, "+"),
            "answer": answer_text(row, ranking),
        }
        for row in ranking.rows
    ]
    return TextTable.from_rows(rows)


def row_label(row: RankedRow, ranking: Ranking) -> str:
    """Return the settings that distinguish a row from the others, such as "optimizer=sgd"."""
    overrides = row.entry.overrides
    words = [f"{key}={overrides[key]}" for key in ranking.keys if key in overrides]
    network_impls = {_impl_names(other) for other in ranking.rows if not other.entry.is_baseline}
    if row.entry.is_baseline:
        words.insert(0, row.entry.impl)
    elif len(network_impls) > 1 or not words:
        words.insert(0, f"impl={_impl_names(row)}")
    return " ".join(words)


def answer_text(row: RankedRow, ranking: Ranking) -> str:
    """Return a row's cell in the answer column. Programs read these words from the CSV report."""
    if not (ranking.reference and row.test) or row.number == ranking.reference.number:
        return ""
    if not (row.answer and row.difference):
        return "can't tell: no shared trial"
    if row.difference.n > 1 and not row.difference.has_interval:
        return "can't tell: no spread"
    if row.answer.kind != "better":
        return row.answer.kind
    winner = row if ranking.metric.sign * row.difference.mean > 0 else ranking.reference
    return f"#{winner.number} is better"


def headline(ranking: Ranking) -> str:
    """Say which network ranks best, and how its test score compares with the other rows'."""
    if not (best := ranking.reference):
        return ""
    metric, subject, sentences = ranking.metric.title, row_label(best, ranking), []
    networks = [row for row in ranking.rows if not row.entry.is_baseline]
    if len(networks) == 1:
        subject = "the network"
    elif best.validation:
        among = " among the networks" if best.number > 1 else ""
        means = [row.validation.mean for row in networks if row.validation]
        is_tied = sum(math.isclose(mean, best.validation.mean) for mean in means) > 1
        verb = "ties for" if is_tied else "has"
        sentences.append(f"{subject} {verb} the best validation {metric}{among}.")
        subject = "it"
    labels_by_relation: dict[str, list[str]] = {}
    for row in ranking.rows:
        if row.test and row.number != best.number:
            relation = _relation(row, ranking)
            labels_by_relation.setdefault(relation, []).append(row_label(row, ranking))
    start = f"In test {metric}, {subject}"
    for relation, labels in labels_by_relation.items():
        rows = join_with_and(labels) if len(labels) <= MAX_ROWS_NAMED else f"{len(labels):,} others"
        if relation == "one split":
            sentences.append(f"One split is too little to tell {subject} from {rows}.")
        else:
            doubt = ", but that may be chance" if relation in ("is ahead of", "is behind") else ""
            sentences.append(f"{start} {relation} {rows}{doubt}.")
            start = "It"
    return "\n".join(sentences)


def _relation(row: RankedRow, ranking: Ranking) -> str:
    """Return how the best network compares with a row, such as "beats", or else "one split"."""
    if not (row.answer and row.difference):
        return "shares no trial with"
    if row.difference.n == 1:
        return "one split"
    if row.answer.kind == "equivalent":
        return "is equivalent to"
    lead = -ranking.metric.sign * row.difference.mean
    if row.answer.kind == "better":
        return "beats" if lead > 0 else "loses to"
    return "is level with" if lead == 0 else "is ahead of" if lead > 0 else "is behind"


def ranking_notes(ranking: Ranking) -> Iterator[str]:
    """Yield the sentences that explain a ranking's columns and the limits of its answers."""
    with_interval = [row.results for row in ranking.rows if row.test and row.test.has_interval]
    if ranking.reference:
        yield (
            f'"difference" is the row\'s test {ranking.metric.title} minus that of '
            f"#{ranking.reference.number}, on the same splits and seeds."
        )
    if with_interval:
        yield "± marks a 95% confidence interval."
    if ranking.reference and not with_interval:
        yield "To tell the models apart, add split.kind=cv for cross-validation, or seeds=10."
    elif ranking.reference:
        margin = format(float(f"{ranking.margin:.2g}"), ranking.metric.format_spec)
        yield (
            f'An answer is "better" if p < 0.05, "equivalent" if the difference is within '
            f'±{margin} with 95% confidence, and otherwise "can\'t tell".'
        )
        if ranking.n_tests > 1:
            yield (
                f"The answers are corrected for {ranking.n_tests:,} comparisons by Holm's method, "
                "but the intervals are not."
            )
    estimates = [estimate for row in ranking.rows for estimate in (row.test, row.difference)]
    if any(estimate and estimate.on_one_split and estimate.n > 1 for estimate in estimates):
        yield "The seeds share one split, so the answers hold for it alone. Try split.kind=cv."
    if any(map(splits_share_seeds, with_interval)):
        yield (
            "Every split started from the same weights, so the answers hold for those weights "
            "only. Run the sweep again to give each split its own."
        )
    splits = {frozenset(result.split_sha256 for result in row.results) for row in ranking.rows}
    if len(splits - {frozenset()}) > 1:
        yield "The jobs have different splits, so they are ranked on different validation rows."
        if "dataset.drop" in ranking.keys:
            yield (
                "Dropping a column can turn rows into duplicates, which changes the split. "
                "To use one split for all jobs, add split.copies=apart."
            )


def _impl_names(row: RankedRow) -> str:
    names = tuple(entry.impl for entry in row.entries)
    return "all" if names == default_implementations() else ", ".join(names)

"""The CSV report: one line for each implementation or baseline in a ranking."""

from typing import Any

import pandas as pd

from lockstep.reporting.ranking_text import answer_text
from lockstep.reporting.text_tables import TIME_TITLES
from lockstep.results.summary.entries import Entry
from lockstep.results.summary.estimates import means_and_intervals
from lockstep.results.summary.ranking import RankedRow, Ranking
from lockstep.tables.files.write import to_csv_text


def rankings_to_csv(rankings: list[Ranking]) -> str:
    lines = [
        _csv_line(entry, row, ranking)
        for ranking in rankings
        for row in ranking.rows
        for entry in row.entries
    ]
    return to_csv_text(pd.DataFrame(lines))


def _csv_line(entry: Entry, row: RankedRow, ranking: Ranking) -> dict[str, Any]:
    """Return an entry's labels, scores, total times and comparison with the best network."""
    trials = len(entry.results)
    line: dict[str, Any] = {
        "dataset": ranking.dataset,
        "rank": row.number if row.validation else "",
        **{key: entry.overrides.get(key, "") for key in ranking.keys},
        "impl": entry.impl,
        "verdict": entry.verdict,
        "job": " ".join(run.metadata.job for run in entry.runs),
        "trials": trials,
    }
    means = means_and_intervals(entry.results) if entry.runs else {}
    line |= {name: means[name] for name in means if name.startswith(("validation_", "test_"))}
    line |= {f"total_{name}": trials * means[name] for name in TIME_TITLES if name in means}
    if ranking.reference:
        line["answer"] = answer_text(row, ranking)
    if row.difference and row.answer:
        line["difference"] = row.difference.mean
        line |= row.difference.interval_ends("difference") | row.answer._asdict()
    return line

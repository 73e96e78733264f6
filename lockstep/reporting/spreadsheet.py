"""The summary as CSV: a line for each implementation or baseline in each row."""

from typing import Any

import pandas as pd

from lockstep.reporting.text_tables import TIMING_TITLES, paired_test_text
from lockstep.results.summary.entries import Entry
from lockstep.results.summary.estimates import means_and_intervals
from lockstep.results.summary.ranking import RankedRow, Ranking
from lockstep.tables.files.write import to_csv_text


def rankings_to_csv(tables: list[Ranking]) -> str:
    lines = [
        _labels(entry, row, table) | _scores(entry) | _against(row, table)
        for table in tables
        for row in table.rows
        for entry in row.entries
    ]
    return to_csv_text(pd.DataFrame(lines))


def _labels(entry: Entry, row: RankedRow, table: Ranking) -> dict[str, Any]:
    return {
        "dataset": table.dataset,
        "rank": row.number if row.validation else "",
        **{key: entry.overrides.get(key, "") for key in table.keys},
        "impl": entry.impl,
        "verdict": entry.verdict,
        "job": " ".join(run.metadata.job for run in entry.runs),
        "trials": len(entry.results),
    }


def _scores(entry: Entry) -> dict[str, Any]:
    if not entry.runs:
        return {}
    means = means_and_intervals(entry.results)
    scores = {name: means[name] for name in means if name.startswith(("validation_", "test_"))}
    trials = len(entry.results)
    return scores | {
        f"total_{cost}": trials * means[cost] for cost in TIMING_TITLES if cost in means
    }


def _against(row: RankedRow, table: Ranking) -> dict[str, Any]:
    if not (row.difference and row.answer):
        return {"answer": paired_test_text(row, table)} if table.reference else {}
    found = row.difference.estimate
    return {
        "answer": paired_test_text(row, table),
        "difference": found.mean,
        "difference_low": found.mean - found.ci_half_width,
        "difference_high": found.mean + found.ci_half_width,
        **row.answer._asdict(),
    }

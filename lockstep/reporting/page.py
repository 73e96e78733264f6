"""The report: one self-contained HTML file."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import plotly.graph_objects as go
from jinja2 import Environment, StrictUndefined
from plotly.offline import get_plotlyjs

from lockstep.reporting import charts, ranking_text, style, text_tables
from lockstep.reporting.text_tables import TextTable
from lockstep.results.outcome import JobOutcome, should_rank
from lockstep.results.run import TrialResult
from lockstep.results.storage.commands import JobSelection
from lockstep.results.summary.ranking import Ranking
from lockstep.verdict.overall import WORST_FIRST, count_verdicts

TEMPLATE = Path(__file__).with_name("page.html.jinja")
VERDICT_MEANINGS = {
    "agree": "the implementations did the same computation",
    "drift": "every step is right, but round-off makes the runs drift apart",
    "disagree": "an implementation takes a wrong step",
    "diverged": "the loss blew up",
    "not compared": "only one implementation was trained, or mode=native was used",
    "failed": "an error occurred",
}
MAX_COLUMNS = 100
IMPORTANCE_NOTE = (
    "Permutation importance: how much the held-out log loss or RMSE grows when one column is "
    "shuffled. It shows what the model relies on, not what causes the target."
)
GAP_NOTE = (
    "The weight gap is the largest difference between two implementations' weights. To agree, it "
    f"must stay under the tolerance. A gap of 0 is drawn at {style.SMALLEST_GAP}."
)


@dataclass(frozen=True)
class Block:
    """A part of a section. Its fields are shown in this order."""

    heading: str = ""
    figures: Sequence[go.Figure | None] = ()
    table: TextTable | None = None
    notes: Sequence[str] = ()

    @property
    def charts(self) -> list[dict[str, object]]:
        return [figure.to_plotly_json() for figure in self.figures if figure is not None]


def render_report(selection: JobSelection, rankings: list[Ranking]) -> str:
    """Return the HTML report on one job or on a sweep."""
    jobs = selection.jobs
    rankings = rankings if should_rank(jobs) else []
    blocks = _job_blocks(jobs[0]) if len(jobs) == 1 else _sweep_blocks(jobs, rankings)
    if len(jobs) > 1:  # a data set's means over seeds come before its single jobs
        rankings = sorted(rankings, key=lambda ranking: (ranking.dataset, not ranking.pooled_over))
    blocks.setdefault("Scores", []).extend(map(_ranking_block, rankings))
    blocks["Timings"] = [_timings_block(jobs)]
    runs = [run for job in jobs for run in job.runs]
    environment = Environment(autoescape=True, undefined=StrictUndefined)
    return environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
        selection=selection,
        datasets=list(dict.fromkeys(job.dataset.name for job in jobs)),
        started=datetime.fromtimestamp(selection.command.started),
        verdict_counts=count_verdicts(job.kind for job in jobs),
        verdict_meanings=VERDICT_MEANINGS,
        verdict_colors=style.VERDICT_COLORS,
        headlines=[(r.dataset, ranking_text.headline(r)) for r in rankings if r.reference],
        decisions=dict.fromkeys(tuple(job.decisions) for job in jobs if job.decisions),
        worst_first=sorted(jobs, key=lambda job: WORST_FIRST.index(job.kind)),
        sections={title: [b for b in blocks[title] if b.charts or b.table] for title in blocks},
        numeric_headings=text_tables.NUMERIC_HEADINGS,
        versions=runs[0].metadata.versions if runs else {},
        plotly=get_plotlyjs(),
    )


def _job_blocks(job: JobOutcome) -> dict[str, list[Block]]:
    """Return the blocks of a single job's report, by section."""
    if not job.runs:
        return {}
    curve_notes, gap_notes = [], [GAP_NOTE]
    if (trials := len(job.runs[0].results)) > 1:
        curve_notes.append(f"Means of {trials:,} trials, up to the last epoch that all reached.")
        gap_notes.append("Each trial has its own line.")
    gap = job.comparison and charts.gap_by_step(job.comparison)
    scores = text_tables.scores_table(job, job.baselines, with_times=False)
    blocks = {
        "Curves": [Block(figures=charts.job_losses(job.runs), notes=curve_notes)],
        "Weight gap": [Block(figures=[gap], notes=gap_notes)],
        "Scores": [Block(table=scores, notes=[text_tables.scores_note(job), *job.notes])],
    }
    if job.comparison and job.comparison.importance:
        table = text_tables.importance_table(job.comparison.importance, MAX_COLUMNS)
        blocks["Columns that matter"] = [Block(table=table, notes=[IMPORTANCE_NOTE])]
    if job.conventions:
        blocks["Conventions"] = [Block(table=text_tables.conventions_table(job))]
    return blocks


def _sweep_blocks(jobs: list[JobOutcome], rankings: list[Ranking]) -> dict[str, list[Block]]:
    """Return the blocks of a sweep's report, by section."""
    return {
        "Curves": [Block(r.dataset, charts.sweep_losses(r)) for r in rankings if not r.pooled_over],
        "Weight gap": [Block(figures=[charts.gap_by_job(jobs)], notes=[GAP_NOTE])],
    }


def _ranking_block(ranking: Ranking) -> Block:
    table, notes = ranking_text.ranking_table(ranking), list(ranking_text.ranking_notes(ranking))
    return Block(ranking.title, [charts.score_intervals(ranking)], table, notes)


def _timings_block(jobs: list[JobOutcome]) -> Block:
    """Return each implementation's total times and peak memory. A shared run counts once."""
    by_impl: dict[str, list[TrialResult]] = {}
    for run in {run.name: run for job in jobs for run in job.runs + job.baselines}.values():
        by_impl.setdefault(run.impl, []).extend(run.results)
    seconds = {impl: text_tables.total_seconds(results) for impl, results in by_impl.items()}
    rows = [
        {"": impl, "trials": f"{len(results):,}"}
        | {phase: f"{total:.2f}s" for phase, total in seconds[impl].items()}
        | {"peak memory": f"{max(result.cost['peak_memory_mb'] for result in results):,.0f} MiB"}
        for impl, results in by_impl.items()
    ]
    notes = ["Times are summed over the trials, each timed once. Parallel jobs shared the cores."]
    table = TextTable.from_rows(rows) if rows else None
    return Block(figures=[charts.time_bars(seconds)], table=table, notes=notes)

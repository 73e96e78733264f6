"""The report: one HTML file, which holds all that it needs."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import plotly.graph_objects as go
from jinja2 import Environment, StrictUndefined
from plotly.offline import get_plotlyjs

from lockstep.reporting import charts, text_tables
from lockstep.reporting.text_tables import TIMING_TITLES, TextTable
from lockstep.results.outcome import JobOutcome, should_rank
from lockstep.results.storage.commands import JobSelection
from lockstep.results.summary.ranking import Ranking
from lockstep.verdict.overall import WORST_FIRST, count_verdicts

TEMPLATE = Path(__file__).with_name("page.html.jinja")
MEANINGS = {
    "agree": "the implementations did the same computation",
    "drift": "the runs part by round-off, and every step is right",
    "disagree": "an implementation takes a wrong step",
    "diverged": "the loss blew up",
    "not compared": "only one implementation trained, or the mode was native",
    "failed": "something raised an error",
}
MAX_COLUMNS = 100
ABOUT_IMPORTANCE = (
    "How much the log loss or the RMSE of the held-out rows grows when one column is shuffled. "
    "It shows what the model leans on, and not what causes the target."
)


@dataclass(frozen=True)
class Block:
    """A part of a section, shown in this order."""

    heading: str = ""
    figures: list[go.Figure | None] = field(default_factory=list)
    table: TextTable | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def charts(self) -> list[dict[str, object]]:
        return [figure.to_plotly_json() for figure in self.figures if figure is not None]


def render_report(subject: JobSelection, tables: list[Ranking]) -> str:
    jobs = subject.jobs
    sections = _of_a_job(jobs[0], tables) if len(jobs) == 1 else _of_a_sweep(jobs, tables)
    sections["Timings"] = [_timings(jobs)]
    runs = [run for job in jobs for run in job.runs]
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(
        TEMPLATE.read_text(encoding="utf-8")
    )
    return template.render(
        subject=subject,
        datasets=list(dict.fromkeys(job.config["dataset"]["name"] for job in jobs)),
        started=datetime.fromtimestamp(subject.command.started),
        tally=count_verdicts(job.kind for job in jobs),
        headlines=[*filter(None, map(text_tables.headline, tables))] if should_rank(jobs) else [],
        worth=len(jobs) == 1 and tables and text_tables.baseline_summary(tables[0]),
        decisions=dict.fromkeys(tuple(job.decisions) for job in jobs if job.decisions),
        meanings=MEANINGS,
        worst_first=sorted(jobs, key=lambda job: WORST_FIRST.index(job.kind)),
        sections={
            title: shown
            for title, blocks in sections.items()
            if (shown := [block for block in blocks if block.charts or block.table])
        },
        numbers=text_tables.NUMERIC_HEADINGS,
        versions=runs[0].metadata.versions if runs else {},
        plotly=get_plotlyjs(),
    )


def _of_a_job(job: JobOutcome, tables: list[Ranking]) -> dict[str, list[Block]]:
    if not job.runs:
        return {}
    trials = len(job.runs[0].results)
    means = [f"Means over the {trials:,} trials, while they all lasted."] if trials > 1 else []
    each = ["A line for each trial."] if trials > 1 else []
    gap = job.comparison and charts.gap_by_step(job.comparison)
    scores = text_tables.scores_table(job, job.baselines, with_times=False)
    rivals = [_ranking(table) for table in tables] if should_rank([job]) else []
    return {
        "Curves": [Block(figures=[*charts.job_curves(job.runs)], notes=means)],
        "Weight gap": [Block(figures=[gap], notes=[*each, "A gap of 0 is drawn at 1e-18."])],
        "Scores": [
            Block(
                "On the test rows",
                table=scores,
                notes=[*text_tables.interval_notes(job), *job.notes],
            ),
            *rivals,
        ],
        "Columns that matter": [
            Block(table=text_tables.importance_table(growth, MAX_COLUMNS), notes=[ABOUT_IMPORTANCE])
        ]
        if (growth := job.comparison and job.comparison.importance)
        else [],
        "Conventions": [Block(table=text_tables.conventions_table(job))] if job.conventions else [],
    }


def _of_a_sweep(jobs: list[JobOutcome], tables: list[Ranking]) -> dict[str, list[Block]]:
    by_job = [table for table in tables if not table.pooled_over]
    means_first = sorted(tables, key=lambda table: (table.dataset, not table.pooled_over))
    return {
        "Curves": [Block(table.dataset, [*charts.sweep_curves(table)]) for table in by_job],
        "Weight gap": [
            Block(figures=[charts.gap_by_job(jobs)], notes=["A gap of 0 is drawn at 1e-18."])
        ],
        "Scores": [_ranking(table) for table in means_first],
    }


def _ranking(table: Ranking) -> Block:
    notes = list(text_tables.ranking_notes(table))
    return Block(table.title, [charts.intervals(table)], text_tables.ranking_table(table), notes)


def _timings(jobs: list[JobOutcome]) -> Block:
    runs = {run.name: run for job in jobs for run in job.runs + job.baselines}.values()
    by_impl: dict[str, list[dict[str, float]]] = {}
    for run in runs:
        by_impl.setdefault(run.impl, []).extend(result.cost for result in run.results)
    totals = {
        impl: {
            key: sum(each.get(key, 0) for each in costs) for key in TIMING_TITLES if key in costs[0]
        }
        for impl, costs in by_impl.items()
    }
    rows = [
        {"": impl, "trials": f"{len(costs):,}"}
        | {
            title: f"{totals[impl][key]:.2f}s"
            for key, title in TIMING_TITLES.items()
            if key in costs[0]
        }
        | {"peak memory": f"{max(each['peak_memory_mb'] for each in costs):,.0f} MiB"}
        for impl, costs in by_impl.items()
    ]
    notes = ["Sums over the trials, each timed once. Jobs that ran side by side shared the cores."]
    return Block("", [charts.seconds(totals)], TextTable.of(rows) if rows else None, notes)

"""The report's charts. Each function gives None if it has nothing to show."""

import html
import math
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lockstep.reporting.style import LARGEST_SHOWN, PALETTE, SMALLEST_GAP, style_of
from lockstep.reporting.text_tables import TIMING_TITLES, row_label
from lockstep.results.outcome import JobOutcome
from lockstep.results.run import Run
from lockstep.results.storage.runs import mean_curves
from lockstep.results.summary.ranking import Ranking
from lockstep.verdict.overall import Comparison

CURVES = {"train_loss": "Training loss", "val_loss": "Validation loss"}
DASHES = {"solid": "solid", "dashed": "8px,6px", "dotted": "2px,4px", "dashdot": "dashdot"}
GREY = "#b8bec6"
MAX_COLOURED = 5
MAX_ROWS = 25
MAX_POINTS = 200  # of each curve in a sweep


def job_curves(runs: list[Run]) -> list[go.Figure]:
    """Each implementation's losses."""
    lines = [(mean_curves(run), _line_of(run.impl)) for run in runs]
    return _curves(lines)


def sweep_curves(table: Ranking) -> list[go.Figure]:
    """Each network's losses. The first few have a colour, and lie on top."""
    rows = [row for row in table.rows if row.entry.runs and not row.entry.is_baseline]
    lines = []
    for place, row in enumerate(rows):
        curves = mean_curves(row.entry.runs[0])
        stride = math.ceil(len(curves) / MAX_POINTS) or 1
        coloured = place < MAX_COLOURED or len(rows) <= len(PALETTE)
        line = {"color": PALETTE[place], "width": 2} if coloured else {"color": GREY, "width": 0.7}
        name = _text(f"#{row.number} {row_label(row, table)}")
        style = {"name": name, "line": line, "showlegend": coloured, "legendrank": place}
        lines.append((curves.iloc[::-stride][::-1], style))
    return _curves(lines[::-1])


def gap_by_step(comparison: Comparison) -> go.Figure | None:
    """Over several trials, a line for each."""
    first = comparison.trials[0]
    if not (gaps := first.gaps_to_first):
        return None
    figure = _figure(f"Largest weight gap to {next(iter(gaps.values())).to}", "step")
    for impl in gaps:
        lines = [trial.gaps[impl].by_step for trial in comparison.trials]
        steps, values = _joined(lines)
        figure.add_scatter(x=steps, y=values, mode="lines", **_line_of(impl))
    if len(comparison.trials) > 1:
        figure.update_traces(line={"width": 1, "dash": "solid"}, opacity=0.7)
    steps, values = _joined([trial.limits for trial in comparison.trials])
    limit = {"name": "limit for agree", "line": {"color": GREY, "width": 1}}
    figure.add_scatter(x=steps, y=values, mode="lines", **limit)
    if fault := comparison.verdict.fault:
        figure.add_vline(fault.step, line_color="#cc79a7", annotation_text="first wrong step")
    return figure.update_yaxes(type="log").update_xaxes(tickformat=",")


def gap_by_job(jobs: list[JobOutcome]) -> go.Figure | None:
    figure = _figure("Each job's largest weight gap", "job, in the sweep's order")
    points = [
        (number, job, comparison.trials)
        for number, job in enumerate(jobs, 1)
        if (comparison := job.comparison) and comparison.trials[0].gaps
    ]
    colours = {"agree": "#009e73", "drift": "#e69f00", "disagree": "#d55e00", "diverged": "#882255"}
    for kind, colour in colours.items():
        if own := [point for point in points if point[1].verdict and point[1].verdict.kind == kind]:
            figure.add_scatter(
                x=[number for number, *_ in own],
                y=[_in_view(max(each.largest_gap for each in trials)) for *_, trials in own],
                hovertext=[_text(" ".join(job.overrides)) for _, job, _ in own],
                mode="markers",
                marker={"color": colour, "size": 7},
                name=kind,
            )
    if not points:
        return None
    limits = [max(max(each.limits.values()) for each in trials) for *_, trials in points]
    limit = {"name": "limit for agree", "marker": {"symbol": "line-ew-open", "color": "#7a828c"}}
    numbers = [number for number, *_ in points]
    figure.add_scatter(x=numbers, y=[*map(_in_view, limits)], mode="markers", **limit)
    return figure.update_yaxes(type="log").update_xaxes(**_whole_ticks(len(jobs)))


def intervals(table: Ranking) -> go.Figure | None:
    rows = [row for row in table.rows if row.test]
    if len(rows) < 2:
        return None
    title = f"The first {MAX_ROWS} of {len(rows):,}" if len(rows) > MAX_ROWS else "Side by side"
    rows = rows[:MAX_ROWS]
    figure = _figure(title, table.metric.title, height=170 + 26 * len(rows))
    names = [_text(f"#{row.number} {row_label(row, table)}") for row in rows]
    tests = [row.test for row in rows if row.test]
    reaches = [each.ci_half_width if each.has_interval else None for each in tests]
    figure.add_scatter(
        x=[each.mean for each in tests],
        y=names,
        error_x={"array": reaches, "thickness": 1.5},
        mode="markers",
        marker={"color": PALETTE[0], "size": 9},
        name="test, with its 95% interval" if any(reaches) else "test",
    )
    if any(row.validation for row in rows):
        means = [row.validation and row.validation.mean for row in rows]
        marker = {"color": PALETTE[1], "size": 8, "symbol": "diamond-open"}
        figure.add_scatter(x=means, y=names, mode="markers", marker=marker, name="validation")
    figure.update_xaxes(tickformat="~%" if "%" in table.metric.form else None)
    return figure.update_yaxes(type="category", range=[len(rows) - 0.5, -0.5], dtick=1)


def seconds(totals: dict[str, dict[str, float]]) -> go.Figure | None:
    """From each implementation's sum of each cost."""
    if not totals:
        return None
    figure = _figure("Time in all", "seconds", height=170 + 34 * len(totals))
    colours = (GREY, PALETTE[4], PALETTE[0], PALETTE[5])
    for (cost, title), colour in zip(TIMING_TITLES.items(), colours, strict=True):
        spent = [costs.get(cost) for costs in totals.values()]
        figure.add_bar(x=spent, y=list(totals), orientation="h", name=title, marker_color=colour)
    figure.update_layout(barmode="stack", legend_traceorder="normal")
    return figure.update_yaxes(type="category", autorange="reversed")


def _curves(lines: list[tuple[pd.DataFrame, dict[str, Any]]]) -> list[go.Figure]:
    figures = []
    for curve, title in CURVES.items():
        if drawn := [(curves[curve], style) for curves, style in lines if curve in curves]:
            figure = _figure(title, "epoch")
            for values, style in drawn:
                mode = "lines" if len(values) > 2 else "lines+markers"
                figure.add_scatter(x=values.index.tolist(), y=values.tolist(), mode=mode, **style)
            losses = np.concatenate([values for values, _ in drawn])
            if 0 < 100 * losses.min() < losses.max():
                figure.update_yaxes(type="log")
            figures.append(figure.update_xaxes(**_whole_ticks(max(v.index[-1] for v, _ in drawn))))
    return figures


def _figure(title: str, along_x: str, height: int = 400) -> go.Figure:
    axis = {"gridcolor": "#eceef1", "zeroline": False, "automargin": True, "ticklabelstandoff": 4}
    return go.Figure(
        layout={
            "template": "none",
            "title": {"text": _text(title), "x": 0, "xref": "paper", "font": {"size": 15}},
            "font": {"family": "system-ui, sans-serif", "color": "#1f2328"},
            "height": height,
            "margin": {"l": 50, "r": 15, "t": 45, "b": 45},
            "xaxis": axis | {"title": {"text": along_x, "standoff": 6}},
            "yaxis": axis | {"exponentformat": "e"},
            "showlegend": True,
            "legend": {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"},
            "hoverlabel": {"namelength": -1},
        }
    )


def _whole_ticks(last: float) -> dict[str, int]:
    return {"dtick": 1} if last < 8 else {}


def _line_of(impl: str) -> dict[str, Any]:
    colour, width, dashes = style_of(impl)
    return {"name": _text(impl), "line": {"color": colour, "width": width, "dash": DASHES[dashes]}}


def _joined(lines: list[dict[int, float]]) -> tuple[list[int | None], list[float | None]]:
    """Several lines as one, with a break after each."""
    steps = [step for line in lines for step in (*line, None)]
    return steps, [value for line in lines for value in (*map(_in_view, line.values()), None)]


def _in_view(gap: float) -> float:
    return min(max(gap, SMALLEST_GAP), LARGEST_SHOWN)


def _text(words: str) -> str:
    """A user's words, which Plotly must not take for its own HTML."""
    return html.escape(words if len(words) <= 70 else f"{words[:69]}…", quote=False)

"""The HTML report's Plotly charts. A function returns None or [] if it has nothing to show."""

import html
import math
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from lockstep.reporting import style
from lockstep.reporting.ranking_text import row_label
from lockstep.reporting.style import PALETTE, clip_gaps
from lockstep.reporting.text_tables import TIME_TITLES
from lockstep.results.outcome import JobOutcome
from lockstep.results.run import Run
from lockstep.results.storage.runs import mean_curves
from lockstep.results.summary.ranking import Ranking
from lockstep.verdict.overall import Comparison

DASHES = {"solid": "solid", "dashed": "8px,6px", "dotted": "2px,4px", "dashdot": "dashdot"}
SILVER = "#b8bec6"
MAX_COLORED = 5
MAX_ROWS = 25
MAX_POINTS = 200  # of each curve in a sweep


def job_losses(runs: list[Run]) -> list[go.Figure]:
    """Plot each implementation's training and validation loss."""
    return _loss_charts([(mean_curves(run), _impl_trace(run.impl)) for run in runs])


def sweep_losses(ranking: Ranking) -> list[go.Figure]:
    """Plot each network's losses. In a large sweep only the best are coloured, and lie on top."""
    rows = [row for row in ranking.rows if row.entry.runs and not row.entry.is_baseline]
    lines = []
    for rank, row in enumerate(rows):
        curves = mean_curves(row.entry.runs[0])
        stride = math.ceil(len(curves) / MAX_POINTS) or 1
        colored = rank < MAX_COLORED or len(rows) <= len(PALETTE)
        line = {"color": PALETTE[rank], "width": 2} if colored else {"color": SILVER, "width": 0.7}
        name = _escape(f"#{row.number} {row_label(row, ranking)}")
        trace = {"name": name, "line": line, "showlegend": colored, "legendrank": rank}
        lines.append((curves.iloc[::-stride][::-1], trace))  # this keeps the last epoch
    return _loss_charts(lines[::-1])


def gap_by_step(comparison: Comparison) -> go.Figure | None:
    """Plot the weight gap by step, with a line for each implementation and trial."""
    trials = comparison.trials
    if not trials[0].gaps_to_first:
        return None
    figure = _new_figure(style.gap_title(trials[0]), "step")
    for impl in trials[0].gaps_to_first:
        gaps = _gap_lines([trial.gaps[impl].by_step for trial in trials])
        figure.add_scatter(**gaps, **_impl_trace(impl))
    if len(trials) > 1:
        figure.update_traces(line={"width": 1, "dash": "solid"}, opacity=0.7)
    limits = _gap_lines([trial.limits for trial in trials])
    figure.add_scatter(**limits, name=style.LIMIT_LABEL, line_color=style.LIMIT_COLOR, line_width=1)
    if fault := comparison.verdict.fault:
        figure.add_vline(
            fault.step, line_color=style.FAULT_COLOR, annotation_text=style.FAULT_LABEL
        )
    return figure.update_yaxes(type="log").update_xaxes(tickformat=",")


def gap_by_job(jobs: list[JobOutcome]) -> go.Figure | None:
    """Plot each job's largest weight gap, coloured by its verdict, beside its limit."""
    points = pd.DataFrame(
        {
            "number": number,
            "verdict": comparison.verdict.kind,
            "overrides": _escape(" ".join(job.overrides)),
            "gap": max(trial.largest_gap for trial in comparison.trials),
            "limit": max(max(trial.limits.values()) for trial in comparison.trials),
        }
        for number, job in enumerate(jobs, 1)
        if (comparison := job.comparison) and comparison.trials[0].gaps
    )
    if points.empty:
        return None
    figure = _new_figure("Each job's largest weight gap", "job, in the sweep's order")
    for kind, color in style.VERDICT_COLORS.items():
        if len(group := points[points.verdict == kind]):
            trace = {"name": kind, "hovertext": list(group.overrides), "marker_color": color}
            figure.add_scatter(x=list(group.number), y=clip_gaps(group.gap), marker_size=7, **trace)
    marker = {"symbol": "line-ew-open", "color": style.LIMIT_COLOR}
    limits = clip_gaps(points.limit)
    figure.add_scatter(x=list(points.number), y=limits, name=style.LIMIT_LABEL, marker=marker)
    figure.update_traces(mode="markers")
    return figure.update_yaxes(type="log").update_xaxes(dtick=_integer_tick(len(jobs)))


def score_intervals(ranking: Ranking) -> go.Figure | None:
    """Plot each row's test score with its confidence interval, and its validation score."""
    rows = [row for row in ranking.rows if row.test]
    if len(rows) < 2:
        return None
    title = f"The first {MAX_ROWS} of {len(rows):,}" if len(rows) > MAX_ROWS else "Scores by rank"
    rows = rows[:MAX_ROWS]
    figure = _new_figure(title, ranking.metric.title, height=170 + 26 * len(rows))
    names = [_escape(f"#{row.number} {row_label(row, ranking)}") for row in rows]
    tests = [row.test for row in rows if row.test]
    half_widths = [test.ci_half_width if test.has_interval else None for test in tests]
    figure.add_scatter(
        x=[test.mean for test in tests],
        y=names,
        error_x={"array": half_widths, "thickness": 1.5},
        mode="markers",
        marker={"color": style.BLUE, "size": 9},
        name="test, with its 95% confidence interval" if any(half_widths) else "test",
    )
    if any(row.validation for row in rows):
        means = [row.validation and row.validation.mean for row in rows]
        marker = {"color": style.RED, "size": 8, "symbol": "diamond-open"}
        figure.add_scatter(x=means, y=names, mode="markers", marker=marker, name="validation")
    figure.update_xaxes(tickformat="~%" if "%" in ranking.metric.format_spec else None)
    return figure.update_yaxes(type="category", range=[len(rows) - 0.5, -0.5], dtick=1)


def time_bars(seconds: dict[str, dict[str, float]]) -> go.Figure | None:
    """Plot a stacked bar for each implementation, from its seconds in each phase."""
    if not seconds:
        return None
    figure = _new_figure("Total time", "seconds", height=170 + 34 * len(seconds))
    colors = (SILVER, style.ORANGE, style.BLUE, style.SKY)
    for phase, color in zip(TIME_TITLES.values(), colors, strict=True):
        lengths = [phases.get(phase) for phases in seconds.values()]
        figure.add_bar(x=lengths, y=list(seconds), orientation="h", name=phase, marker_color=color)
    figure.update_layout(barmode="stack", legend_traceorder="normal")
    return figure.update_yaxes(type="category", autorange="reversed")


def _loss_charts(lines: list[tuple[pd.DataFrame, dict[str, Any]]]) -> list[go.Figure]:
    """Return a chart for each kind of loss, from pairs of curves and their trace's options."""
    figures = []
    for name, title in style.LOSS_TITLES.items():
        if losses := [(curves[name], trace) for curves, trace in lines if name in curves]:
            figure = _new_figure(title, "epoch")
            for loss, trace in losses:
                mode = "lines" if len(loss) > 2 else "lines+markers"
                figure.add_scatter(x=loss.index.tolist(), y=loss.tolist(), mode=mode, **trace)
            if style.needs_log_axis(loss for loss, _ in losses):
                figure.update_yaxes(type="log")
            last_epoch = max(loss.index[-1] for loss, _ in losses)
            figures.append(figure.update_xaxes(dtick=_integer_tick(last_epoch)))
    return figures


def _new_figure(title: str, x_title: str, height: int = 400) -> go.Figure:
    axis = {"gridcolor": "#eceef1", "zeroline": False, "automargin": True, "ticklabelstandoff": 4}
    return go.Figure(
        layout={
            "template": "none",
            "title": {"text": _escape(title), "x": 0, "xref": "paper", "font": {"size": 15}},
            "font": {"family": "system-ui, sans-serif", "color": "#1f2328"},
            "height": height,
            "margin": {"l": 50, "r": 15, "t": 45, "b": 45},
            "xaxis": axis | {"title": {"text": x_title, "standoff": 6}},
            "yaxis": axis | {"exponentformat": "e"},
            "showlegend": True,
            "legend": {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"},
            "hoverlabel": {"namelength": -1},
        }
    )


def _integer_tick(last: float) -> int | None:
    """Return a tick spacing of 1 for a short axis, where Plotly would choose fractions."""
    return 1 if last < 8 else None


def _impl_trace(impl: str) -> dict[str, Any]:
    color, width, dashes = style.impl_style(impl)
    return {"name": _escape(impl), "line": {"color": color, "width": width, "dash": DASHES[dashes]}}


def _gap_lines(lines: list[dict[int, float]]) -> dict[str, Any]:
    """Return one trace's data for several lines of gaps by step. None separates the lines."""
    steps = [step for line in lines for step in (*line, None)]
    gaps = [gap for line in lines for gap in (*clip_gaps(line.values()), None)]
    return {"x": steps, "y": gaps, "mode": "lines"}


def _escape(text: str) -> str:
    """Shorten a user's text, and escape it so that Plotly doesn't read it as HTML."""
    return html.escape(text if len(text) <= 70 else f"{text[:69]}…", quote=False)

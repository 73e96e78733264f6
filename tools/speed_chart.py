"""Drawing the README's speed chart from the measurements of `bench`."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lockstep.app.bench.measurements import Measurements
from lockstep.app.bench.terminal import table_rows
from lockstep.reporting.figures.canvas import add_legend, new_figure
from lockstep.reporting.style import PALETTE

BAR_HEIGHT = 0.36


def speed_chart(measurements: Measurements) -> Figure:
    cases = measurements["jobs"]
    figure, panels = new_figure("Seconds to compile and train, on one core", len(cases), height=4.4)
    for axes, case in zip(panels, cases, strict=True):
        _plot_case(axes, case)
    add_legend(figure)
    return figure


def case_title(case: Measurements) -> str:
    """Return the title of one of the cases that `bench` times by default."""
    if "dataset=churn" not in case["overrides"]:
        return "100-256-256-1, batch 256"
    return f"Churn, {case['trials']} seeds" if case["trials"] > 1 else "Churn, one seed"


def _plot_case(axes: Axes, case: Measurements) -> None:
    rows, multiplier = table_rows(case), f"{case['trials']} x " if case["trials"] > 1 else ""
    for y, row in enumerate(rows.values()):
        baseline = case["trials"] * row["usual"]["seconds"]["train"]["median"]
        seconds = sum(row["seconds"][phase]["median"] for phase in ("compile", "train"))
        baseline_bar = axes.barh(
            y - BAR_HEIGHT / 2, baseline, BAR_HEIGHT, color="0.8", label="baseline"
        )
        bar = axes.barh(y + BAR_HEIGHT / 2, seconds, BAR_HEIGHT, color=PALETTE[0], label="Lockstep")
        baseline_label = f"{baseline:.3g} s, {multiplier}{row['usual']['name']}"
        axes.bar_label(baseline_bar, [baseline_label], padding=3, size=9)
        label = f"{seconds:.2g} s, {row['speedup']['median']:.3g}x"
        axes.bar_label(bar, [label], padding=3, size=9, fontweight="bold")
    axes.set_yticks(range(len(rows)), [title.replace(", ", ",\n") for title in rows])
    axes.set(title=case_title(case), xlim=(0, 1.7 * axes.get_xlim()[1]), xticks=[])
    axes.spines["bottom"].set_visible(False)
    axes.invert_yaxis()

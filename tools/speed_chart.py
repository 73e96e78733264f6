"""The README's chart, from the figures of `bench`."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lockstep.app.bench.ratios import Figures
from lockstep.reporting.figures.canvas import legend, new_figure
from lockstep.reporting.style import PALETTE

BAR = 0.36


def speed_chart(figures: Figures) -> Figure:
    jobs = figures["jobs"]
    figure, panels = new_figure("Seconds to compile and train, on one core", len(jobs), height=3.4)
    for axes, job in zip(panels, jobs, strict=True):
        _plot(axes, job)
    legend(figure)
    return figure


def work(job: Figures) -> str:
    if "dataset=churn" not in job["overrides"]:
        return "100-256-256-1, batch 256"
    return f"Churn, {job['trials']} seeds" if job["trials"] > 1 else "Churn, one seed"


def _plot(axes: Axes, job: Figures) -> None:
    rows, many = job["implementations"], f"{job['trials']} x " if job["trials"] > 1 else ""
    for place, row in enumerate(rows.values()):
        usual = job["trials"] * row["usual"]["seconds"]["train"]["median"]
        tuned = sum(row["seconds"][phase]["median"] for phase in ("compile", "train"))
        theirs = axes.barh(place - BAR / 2, usual, BAR, color="0.8", label="the usual way")
        ours = axes.barh(place + BAR / 2, tuned, BAR, color=PALETTE[0], label="Lockstep")
        axes.bar_label(theirs, [f"{usual:.3g} s, {many}{row['usual']['name']}"], padding=3, size=9)
        faster = f"{tuned:.2g} s, {row['speedup']['median']:.3g}x"
        axes.bar_label(ours, [faster], padding=3, size=9, fontweight="bold")
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set(title=work(job), xlim=(0, 1.7 * axes.get_xlim()[1]), xticks=[])
    axes.spines["bottom"].set_visible(False)
    axes.invert_yaxis()

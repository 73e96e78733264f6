"""Which columns matter."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from lockstep.reporting.figures.canvas import new_figure, shorten_label

MAX_COLUMNS = 25


def importance_figure(dataset: str, growth: dict[str, float]) -> Figure:
    shown = dict(list(growth.items())[:MAX_COLUMNS])
    title = f"{dataset}: which columns matter"
    figure, [axes] = new_figure(title, width=7, height=1.4 + 0.24 * len(shown))
    bars = axes.barh(
        range(len(shown)),
        list(shown.values()),
        tick_label=[shorten_label(name, 40) for name in shown],
    )
    axes.bar_label(bars, fmt=lambda share: f"{share:+z.1%}", padding=3)
    axes.set(ylim=(len(shown) - 0.5, -0.5), xlabel="held-out error, with the column shuffled")
    axes.margins(x=0.15)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    if len(shown) < len(growth):
        axes.set_title(f"the first {len(shown)} of {len(growth):,} columns")
    return figure

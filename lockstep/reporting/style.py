"""How each implementation looks, the same in the figures, the report and MLflow."""

from typing import NamedTuple

SMALLEST_GAP = 1e-18  # stands for a gap of exactly 0 on a logarithmic axis
LARGEST_SHOWN = 1e100  # beyond this, working out an axis's limits would overflow

# Okabe and Ito's, which colour-blind readers can tell apart, and then some more.
PALETTE = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#222222",
    "#999999",
    "#882255",
    "#999933",
)


class Style(NamedTuple):
    color: str
    width: float
    dashes: str


# Wide under narrow, so that identical curves all stay visible.
STYLES = {
    "scratch": Style("#56b4e9", 6.0, "solid"),
    "keras": Style("#d55e00", 2.8, "dashed"),
    "torch": Style("#222222", 1.4, "dotted"),
}
OTHER = Style("#009e73", 1.8, "dashdot")


def style_of(impl: str) -> Style:
    return STYLES.get(impl, OTHER)

"""How each implementation looks, the same in the figure and in MLflow."""

from typing import NamedTuple

SMALLEST_GAP = 1e-18  # stands for a gap of exactly 0 on a logarithmic axis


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

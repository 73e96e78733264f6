"""Update the generated parts of the docs: four pages, and the links to lines of code."""

import json
import re
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from lockstep.app.bench.terminal import format_ratio, table_rows
from tools import REFERENCE, ROOT
from tools.speed_chart import case_title

DOCS = ROOT / "docs"
LINE_LINK = re.compile(r"\[`([^`]+)`\]\(([\w./]+\.py)#L\d*\)")  # [`code`](file.py#L12)


def render_page(name: str, *sources: str) -> str:
    """Render a page's template with the data in these JSON files of `results/reference/`."""
    data: dict[str, Any] = {}
    for source in sources:
        data |= json.loads((REFERENCE / f"{source}.json").read_text(encoding="utf-8"))
    environment = Environment(
        loader=FileSystemLoader(ROOT / "tools"),
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    environment.filters |= {"table": pd.DataFrame, "percent": percent, "mean_and_std": mean_and_std}
    environment.filters |= {"format_ratio": format_ratio, "case_title": case_title}
    environment.filters |= {"table_rows": table_rows}
    environment.globals |= {"error_ratio": error_ratio, "geometric_mean": mean_error_ratio}
    return environment.get_template(f"{name}.md.jinja").render(data)


def percent(share: float) -> str:
    return f"{share:.1%}"


def mean_and_std(shares: pd.Series) -> str:
    return f"{100 * shares.mean():.1f} ± {100 * shares.std():.1f}%"


def error_ratio(table: dict[str, Any]) -> float:
    """Return the test error of `experiment=strong` divided by that of gradient boosting."""
    network, boosting = (
        table["strong"]["scores"][name] for name in ("scratch", "sklearn_boosting")
    )
    if "test_rmse" in network:
        return network["test_rmse"] / boosting["test_rmse"]
    return (1 - network["test_accuracy"]) / (1 - boosting["test_accuracy"])


def mean_error_ratio(tables: dict[str, Any], names: list[str]) -> float:
    return geometric_mean(error_ratio(tables[name]) for name in names)


def update_line_links(page: str) -> str:
    """Point each link to a line of code at the one line that contains the link's text."""

    def link(match: re.Match[str]) -> str:
        code, file = match.groups()
        lines = (DOCS / file).read_text(encoding="utf-8").splitlines()
        numbers = [number for number, line in enumerate(lines, 1) if code in line]
        if len(numbers) != 1:
            raise ValueError(f"{code!r} is on {len(numbers)} lines of {file}")
        return f"[`{code}`]({file}#L{numbers[0]})"

    return LINE_LINK.sub(link, page)


def pages() -> dict[Path, str]:
    """Return the up-to-date text of every docs page."""
    texts = {page: page.read_text(encoding="utf-8") for page in DOCS.glob("*.md")}
    texts[DOCS / "experiments.md"] = render_page("experiments", "experiments")
    texts[DOCS / "networks.md"] = render_page("networks", "networks", "networks_speed")
    texts[DOCS / "speed.md"] = render_page("speed", "bench", "scan", "sweeps", "commands", "gpu")
    texts[DOCS / "strong.md"] = render_page("strong", "tables")
    return {page: update_line_links(text) for page, text in texts.items()}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8", newline="\n")

"""Bring the generated parts of the docs up to date: three pages, and links to lines of code."""

import json
import re
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from lockstep.app.bench.terminal import times
from tools.speed_chart import work

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
LINE_LINK = re.compile(r"\[`([^`]+)`\]\(([\w./]+\.py)#L\d*\)")  # [`code`](file.py#L12)


def generated_page(name: str, *sources: str) -> str:
    """From its template, and these files of `results/reference/`."""
    facts: dict[str, Any] = {}
    for source in sources:
        facts |= json.loads((ROOT / f"results/reference/{source}.json").read_text(encoding="utf-8"))
    environment = Environment(
        loader=FileSystemLoader(ROOT / "tools"),
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    environment.filters |= {"table": pd.DataFrame, "percent": percent, "spread": spread}
    environment.filters |= {"times": times, "work": work}
    environment.globals |= {"error_ratio": error_ratio, "geometric_mean": mean_ratio}
    return environment.get_template(f"{name}.md.jinja").render(facts)


def percent(share: float) -> str:
    return f"{share:.1%}"


def spread(shares: pd.Series) -> str:
    return f"{100 * shares.mean():.1f} ± {100 * shares.std():.1f}%"


def error_ratio(table: dict[str, Any]) -> float:
    """Of the strong network to boosting."""
    ours, theirs = (table["strong"]["scores"][name] for name in ("scratch", "sklearn_boosting"))
    if "test_rmse" in ours:
        return ours["test_rmse"] / theirs["test_rmse"]
    return (1 - ours["test_accuracy"]) / (1 - theirs["test_accuracy"])


def mean_ratio(tables: dict[str, Any], names: list[str]) -> float:
    return geometric_mean(error_ratio(tables[name]) for name in names)


def with_current_lines(page: str) -> str:
    """Point each link at the one line that holds its text."""

    def link(found: re.Match[str]) -> str:
        code, file = found.groups()
        lines = (DOCS / file).read_text(encoding="utf-8").splitlines()
        numbers = [number for number, line in enumerate(lines, 1) if code in line]
        if len(numbers) != 1:
            raise ValueError(f"{code!r} is on {len(numbers)} lines of {file}")
        return f"[`{code}`]({file}#L{numbers[0]})"

    return LINE_LINK.sub(link, page)


def pages() -> dict[Path, str]:
    """What each page should hold."""
    texts = {page: page.read_text(encoding="utf-8") for page in DOCS.glob("*.md")}
    texts[DOCS / "experiments.md"] = generated_page("experiments", "experiments")
    texts[DOCS / "speed.md"] = generated_page("speed", "bench", "commands")
    texts[DOCS / "strong.md"] = generated_page("strong", "tables")
    return {page: with_current_lines(text) for page, text in texts.items()}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8", newline="\n")

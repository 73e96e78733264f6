"""The report of a check as one HTML page, with no scripts and nothing to fetch."""

from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined

from lockstep.check.report import Cell, Finding, Report, Row

TEMPLATE = Path(__file__).with_name("page.html.jinja")
COLORS = {"bug": "#D55E00", "not checked": "#999999", "convention": "#E69F00", "match": "#009E73"}


class MarkedRow(NamedTuple):
    row: Row
    kind: str | None  # of its worst difference
    findings: list[int]  # their numbers, from 1


def render(report: Report) -> str:
    """Return the page for a report on one file or two."""
    environment = Environment(autoescape=True, undefined=StrictUndefined)
    findings = report.ordered_findings
    rows = _marked_rows(report.rows, findings)
    first_rows = {n: at for at, each in reversed(list(enumerate(rows, 1))) for n in each.findings}
    return environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
        report=report,
        findings=findings,
        rows=rows,
        first_rows=first_rows,
        names=report.names or ("A", "B"),
        colors=COLORS,
    )


def _marked_rows(rows: list[Row], findings: list[Finding]) -> list[MarkedRow]:
    """Link each finding to the marked rows of its layers, or else to those layers' first rows."""
    kinds = [{cell.kind for cell in row if cell and cell.kind} for row in rows]
    linked: list[list[int]] = [[] for _ in rows]
    for number, finding in enumerate(findings, 1):
        for layer in filter(None, (finding.layer, *finding.other_layers)):
            own = [at for at, row in enumerate(rows) if row.b and _is_in(row.b, layer)]
            for at in _rows_for(finding, own, kinds):
                linked[at].append(number)
    for at in range(len(rows)):  # A difference of several rows names the layer of only one.
        if kinds[at] and not linked[at]:
            nearest = sorted(range(len(rows)), key=lambda other: abs(other - at))
            fitting = (
                [number]
                for other in nearest
                for number in linked[other]
                if findings[number - 1].kind in kinds[at]
                and findings[number - 1].phase == "forward"
            )
            linked[at] = next(fitting, [])
    marked = []
    for row, own_kinds, numbers in zip(rows, kinds, linked, strict=True):
        all_kinds = own_kinds | {findings[number - 1].kind for number in numbers}
        worst = next((kind for kind in COLORS if kind in all_kinds), None)
        marked.append(MarkedRow(row, worst, sorted(set(numbers))))
    return marked


def _is_in(cell: Cell, layer: str) -> bool:
    return cell.name == layer or cell.name.startswith((f"{layer}.", f"{layer}/"))


def _rows_for(finding: Finding, own: list[int], kinds: list[set[str]]) -> list[int]:
    """An operation without a name goes by the layer before it, so its row comes after that one."""
    if finding.phase == "forward" and own:
        for candidates in (own, range(own[-1] + 1, min(own[-1] + 3, len(kinds)))):
            if marked := [at for at in candidates if finding.kind in kinds[at]]:
                return marked
    return own[:1]

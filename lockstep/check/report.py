"""What a check found, as text and as JSON."""

import textwrap
from dataclasses import dataclass, field
from typing import Any, NamedTuple

PHASES = ("forward", "loss", "gradient", "update")
WIDTH = 96


class Finding(NamedTuple):
    phase: str  # one of PHASES
    layer: str | None  # the user's own name for it, or None for the whole network
    cause: str | None  # None if no known cause gives the same numbers
    kind: str  # "bug" or "convention"
    fix: str
    place: str | None = None  # the file and the line
    other_layers: tuple[str, ...] = ()  # further layers that have the same cause


class Cell(NamedTuple):
    """A layer, or a few operations in a row, as the page shows it."""

    name: str
    operations: str
    place: str | None
    kind: str | None  # of the worst difference that it has


class Row(NamedTuple):
    a: Cell | None
    b: Cell | None


@dataclass
class Report:
    """The result of a check. Each stage adds what it found, and what it did and did not compare."""

    title: str
    findings: list[Finding] = field(default_factory=list)
    covered: list[str] = field(default_factory=list)  # whole sentences
    not_checked: list[str] = field(default_factory=list)  # noun phrases. Any of them fails a check
    notes: list[str] = field(default_factory=list)  # whole sentences
    names: tuple[str, ...] = ()  # of the two files, A first
    rows: list[Row] = field(default_factory=list)  # two models, side by side

    @property
    def verdict(self) -> str:
        if any(finding.kind == "bug" for finding in self.findings):
            return "bug"
        return "not checked" if self.not_checked else "convention" if self.findings else "match"

    @property
    def passed(self) -> bool:
        return self.verdict in ("match", "convention")

    @property
    def ordered_findings(self) -> list[Finding]:
        """The findings with bugs first, and then in the order of a training step."""
        return sorted(self.findings, key=lambda found: (found.kind, PHASES.index(found.phase)))

    @property
    def summary(self) -> str:
        bugs = [finding for finding in self.findings if finding.kind == "bug"]
        if not all(bug.cause for bug in bugs):
            return "there is a difference whose cause is not known."
        if bugs and self.not_checked:
            return "the causes above explain what was found, but a part could not be checked."
        if bugs:
            return "the causes above explain every difference that was found."
        if self.not_checked:
            return "no bug was found, but a part could not be checked."
        if self.findings:
            return "no bug was found, only the conventions above."
        return "no difference was found in what was covered."

    def as_dict(self) -> dict[str, Any]:
        findings = [
            {
                "phase": found.phase,
                "layer": found.layer,
                "cause": found.cause,
                "kind": found.kind,
                "fix": f"{found.fix} See {found.place}" if found.place else found.fix,
            }
            for found in self.ordered_findings
        ]
        return {
            "verdict": self.verdict,
            "findings": findings,
            "not_checked": self.not_checked,
            "covered": self.covered,
        }

    @property
    def details(self) -> str:
        """Everything but the verdict, as text."""
        remarks = [f"Not checked: {part}." for part in self.not_checked]
        remarks += [f"Note: {note}" for note in self.notes]
        paragraphs = [
            self.title,
            *map(_paragraph, self.ordered_findings),
            "\n".join(["Covered:", *(_wrap(line, "- ") for line in self.covered)]),
            "\n".join(_wrap(remark, "") for remark in remarks),
        ]
        return "\n\n".join(filter(None, paragraphs))

    def __str__(self) -> str:
        return f"{self.details}\n\n{self.verdict}: {self.summary}"


def _paragraph(finding: Finding) -> str:
    where = f", at {finding.layer}" if finding.layer else ""
    lines = [_wrap(text, "  ") for text in (finding.cause, finding.fix) if text]
    if finding.place:
        lines.append(f"  {finding.place}")
    return "\n".join([f"{finding.kind}, in the {finding.phase} phase{where}:", *lines])


def _wrap(text: str, first: str) -> str:
    return textwrap.fill(
        text,
        WIDTH,
        initial_indent=first,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )

"""What a check found, as text and as JSON."""

import textwrap
from dataclasses import dataclass
from typing import Any

from lockstep.check.findings import Finding


@dataclass(frozen=True)
class Report:
    subject: str  # what was checked, and against what
    findings: list[Finding]
    not_checked: list[str]
    notes: list[str]

    @property
    def verdict(self) -> str:
        if any(each.kind == "bug" for each in self.findings):
            return "bug"
        return "not checked" if self.not_checked else "convention" if self.findings else "match"

    @property
    def passed(self) -> bool:
        return self.verdict in ("match", "convention")

    def as_dict(self) -> dict[str, Any]:
        found = [each._asdict() for each in self.findings]
        return {"verdict": self.verdict, "findings": found, "not_checked": self.not_checked}

    def __str__(self) -> str:
        extras = [f"Not checked: {each}." for each in self.not_checked]
        extras += [f"Note: {each}" for each in self.notes]
        paragraphs = [self.subject, *map(_paragraph, self.findings), "\n".join(extras)]
        return "\n\n".join([*filter(None, paragraphs), f"{self.verdict}: {self._summary()}"])

    def _summary(self) -> str:
        bugs = [each for each in self.findings if each.kind == "bug"]
        if bugs and not all(each.cause for each in bugs):
            return "it differs for a reason that is not known. More may lie behind that."
        if self.not_checked:
            return "a part of it is unknown to Lockstep, so its numbers were not compared."
        if bugs:
            return "the causes above explain every difference."
        return "no bug, only choices." if self.findings else "the same numbers on every probe."


def _paragraph(finding: Finding) -> str:
    where = f", at {finding.layer}" if finding.layer else ""
    texts = (textwrap.fill(text, 96) for text in (finding.cause, finding.fix) if text)
    body = textwrap.indent("\n".join(texts), "  ")
    return f"{finding.kind}, in the {finding.phase} phase{where}:\n{body}"

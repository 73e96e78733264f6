"""Which spellings of a category or of a column's name mean the same."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

import pandas as pd

TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u2212", "''\"\"---")
WHOLE = re.compile(r"(-?)0*(\d+)(?:[.,]0{1,2})?")
MISSING = ""  # as a category
SLIP = 0.05  # a spelling that is this much rarer than another


def normalize_text(text: str) -> str:
    """Without what keyboards, word processors and fixed-width exports put in."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(TYPOGRAPHY)
    return " ".join(text.split())


def label_key(label: str) -> str:
    """The same for Yes, yes and "yes.", and for 7, 07 and 7.0."""
    return _with_its_case(label).casefold()


def _with_its_case(label: str) -> str:
    label = normalize_text(label)
    whole = WHOLE.fullmatch(label)
    return whole[1] + whole[2] if whole else label.removesuffix(".") or label


def canonical_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each label, the commonest that means the same. In a short code, such as the genotypes
    AA and Aa, case counts unless it looks like a slip."""
    usual: dict[str, str] = {}
    commonest: dict[str, str] = {}
    with_case: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        key = label_key(label)
        first = commonest.setdefault(key, label)
        is_code = len(key) < 3 and key != "no" and counts[label] > SLIP * counts[first]
        usual[label] = with_case.setdefault(_with_its_case(label), label if is_code else first)
    return usual


def clean_name(name: str) -> str:
    """On one line, and with nothing that a terminal would take for a command."""
    return " ".join("".join(c if c.isprintable() else " " for c in name).split())


def find_name(name: str, names: Iterable[str]) -> str | None:
    """The name itself, or the only one that differs from it just in case or spacing."""
    if name in (names := list(names)):
        return name
    alike = [each for each in names if name_key(each) == name_key(name)]
    return alike[0] if len(alike) == 1 else None


def name_key(name: str) -> str:
    return re.sub(r"[ _]|(?<=\w)-", "", normalize_text(name)).casefold()


def category_counts(column: pd.Series) -> pd.Series:
    """Of each category under its usual spelling, from the commonest."""
    counts = column.fillna(MISSING).value_counts()
    merged = counts.groupby(canonical_spellings(counts.to_dict())).sum()
    return merged.sort_values(ascending=False, kind="stable")

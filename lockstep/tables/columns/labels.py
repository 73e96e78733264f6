"""Matching different spellings of a category or of a column name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u2212", "''\"\"---")
INTEGER = re.compile(r"(-?)0*(\d+)(?:[.,]0{1,2})?")
MISSING = ""  # the category of a missing value
TYPO_RATIO = 0.05  # A spelling is a typo if it is at most this common, relative to another.


def normalize_text(text: str) -> str:
    """Replace typographic characters with plain ones, and collapse whitespace."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(TYPOGRAPHY)
    return " ".join(text.split())


def label_key(label: str, keep_case: bool = False) -> str:
    """Return a key that is the same for Yes, yes and "yes.", and for 7, 07 and 7.0."""
    label = normalize_text(label)
    integer = INTEGER.fullmatch(label)
    key = integer[1] + integer[2] if integer else label.removesuffix(".") or label
    return key if keep_case else key.casefold()


def canonical_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Map each label to the most common spelling that means the same."""
    canonical, by_key, by_cased_key = {}, dict[str, str](), dict[str, str]()
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        key, cased_key = label_key(label), label_key(label, keep_case=True)
        most_common = by_key.setdefault(key, label)
        # Case matters in a short code, such as the genotypes AA and Aa, unless it is a typo.
        is_code = len(key) < 3 and key != "no" and counts[label] > TYPO_RATIO * counts[most_common]
        canonical[label] = by_cased_key.setdefault(cased_key, label if is_code else most_common)
    return canonical


def category_counts(column: pd.Series) -> dict[str, int]:
    """Count the rows of each category under its canonical spelling, most common first."""
    codes, labels = pd.factorize(column.to_numpy(object))
    counts, merged = Counter[str](), Counter[str]()
    # A missing value has the code -1.
    for label, count in zip([MISSING, *labels], np.bincount(codes + 1).tolist(), strict=True):
        if count:
            counts[label] += count
    for label, spelling in canonical_spellings(counts).items():
        merged[spelling] += counts[label]
    return dict(sorted(merged.items(), key=lambda item: (-item[1], item[0])))


def clean_name(name: str) -> str:
    """Return a column name on one line, with single spaces and no control characters."""
    if not name.isprintable():
        name = "".join(char if char.isprintable() else " " for char in name)
    return " ".join(name.split())


def find_name(name: str, names: list[str]) -> str | None:
    """Return the exact match, or else the only name that differs just in case or spacing."""
    if name in names:
        return name
    matches = [other for other in names if name_key(other) == name_key(name)]
    return matches[0] if len(matches) == 1 else None


def name_key(name: str) -> str:
    """Return a key that ignores a name's case, spaces, underscores and inner hyphens."""
    return re.sub(r"[ _]|(?<=\w)-", "", normalize_text(name)).casefold()

"""Splitting texts into lower-case words, in any script."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lockstep.tables.columns import strings
from lockstep_spec import Array

# The patterns are in the syntax of RE2. Unlike Python's \w, \pM has the vowel signs of Hindi.
SYMBOLS = r"\p{So}\p{Sc}"  # emoji and currency signs
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
REPLACEMENTS = (
    (r"[\x{ad}\x{200c}-\x{200f}\x{2060}\x{fe00}-\x{fe0f}]", ""),  # invisible, and inside a word
    (rf"[^\pL\pM\pN{SYMBOLS}' ]+", " "),
    (rf"[{SYMBOLS}{UNSPACED_SCRIPTS}]\pM*", r" \0 "),  # each of these is a word by itself
    (r"[ ']* '[ ']*|[ ']*' [ ']*| {2,}", " "),  # an apostrophe counts only inside a word
)
APOSTROPHES = "\u2018\u2019\u02bc\u00b4"


def normalize_texts(texts: Array) -> Array:
    """Return each text as its words with one space between them: "Hi, I'm Al!" is "hi i'm al"."""
    array = strings.to_arrow(texts)
    is_ascii = strings.to_numpy(pc.string_is_ascii(array))
    array = strings.map_where(pc.ascii_lower(array), ~is_ascii, _fold)
    for pattern, replacement in REPLACEMENTS:
        array = pc.replace_substring_regex(array, pattern, replacement)
    return strings.to_numpy(pc.ascii_trim(array, " '"))


def count_words(texts: Array) -> Array:
    """Return the number of words in each normalized text. An empty one counts as one word."""
    return strings.to_numpy(pc.count_substring(strings.to_arrow(texts), " ")) + 1


def first_words(texts: Array, limit: int) -> tuple[pa.Array, Array]:
    """Return the first `limit` words of all the normalized texts in a row, and each one's text."""
    lists = pc.split_pattern(strings.to_arrow(texts), " ", max_splits=limit)
    owners = strings.to_numpy(pc.list_parent_indices(lists))
    is_kept = np.arange(len(owners)) - strings.to_numpy(lists.offsets)[owners] < limit
    return lists.flatten().filter(is_kept), owners[is_kept]


def _fold(text: str) -> str:
    """Return one spelling for texts that differ in case, or in how Unicode stores their letters."""
    for apostrophe in APOSTROPHES:
        text = text.replace(apostrophe, "'")
    return unicodedata.normalize("NFKC", text).casefold()

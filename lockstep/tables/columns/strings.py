"""Operations on many texts at once. They use Arrow, which is fast in every version of pandas."""

import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lockstep_spec import Array

TEXT = pa.large_string()


def to_arrow(texts: pd.Series | pa.Array | Array | Sequence[str]) -> pa.Array:
    """Return the texts as one Arrow array, with an empty text for a missing value."""
    if isinstance(texts, pa.Array):
        return texts
    array = pa.array(texts.array if isinstance(texts, pd.Series) else texts, TEXT, from_pandas=True)
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    return array.fill_null("") if array.null_count else array


def to_numpy(array: pa.Array) -> Array:
    return array.to_numpy(zero_copy_only=False)


def utf_8_codes(texts: pa.Array) -> tuple[Array, Array]:
    """Return a view of the texts' bytes, and where each text begins in them and the last ends."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    return np.frombuffer(data or b"", np.int8)[bounds[0] : bounds[-1]], bounds - bounds[0]


def concatenate(texts: pa.Array) -> bytes:
    """Return the texts one after another, in UTF-8."""
    return utf_8_codes(texts)[0].tobytes()


def fullmatch(texts: pa.Array, pattern: str) -> Array:
    """Return a mask of the texts that match a pattern, which is in the syntax of RE2."""
    if not len(texts):  # Compiling the pattern takes as long as matching a thousand texts.
        return np.zeros(0, bool)
    return to_numpy(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def map_where(texts: pa.Array, mask: Array, function: Callable[[str], str]) -> pa.Array:
    """Return the texts with a function applied to those in the mask."""
    if not mask.any():
        return texts
    changed = list(map(function, texts.filter(mask).to_pylist()))
    return pc.replace_with_mask(texts, pa.array(mask), to_arrow(changed))


def strip_and_normalize(texts: pa.Array) -> pa.Array:
    """Return the texts without whitespace and NULs around them, and with composed accents."""
    codes = utf_8_codes(texts)[0]  # The bytes beyond ASCII are negative.
    if (lowest := codes.min(initial=127)) <= ord(" "):
        texts = pc.utf8_trim(pc.utf8_trim_whitespace(texts), "\0")
    if lowest < 0:
        is_ascii = to_numpy(pc.string_is_ascii(texts))
        texts = map_where(texts, ~is_ascii, lambda text: unicodedata.normalize("NFC", text))
    return texts

"""Fitting a `TextEncoding` on the training rows alone."""

from collections import Counter

import numpy as np
import pandas as pd

from lockstep.config.schema import DatasetConfig
from lockstep.core.text import pluralize
from lockstep.errors import BadInput
from lockstep.models.texts import BLOCK_TOKENS, TextEncoding
from lockstep.tables.columns import strings
from lockstep.tables.columns.words import count_words, first_words
from lockstep_spec import Array

# A word of only one text may be private. Leaving those out also trains the unknown word's vector.
MIN_TEXTS = 2
SHARE_UNCUT = 0.99  # of the training texts, unless dataset.max_length is set
LENGTH_CAP = 256  # likewise. Attention takes time and memory in the square of the length


def fit_texts(column: pd.Series, distinct_train: Array, dataset: DatasetConfig) -> TextEncoding:
    """Choose the length, and then the vocabulary from the words that are within that length."""
    texts = column.to_numpy()[distinct_train]
    lengths = count_words(texts)
    if dataset.max_length:
        length = min(dataset.max_length, int(lengths.max()))
    else:
        length = min(LENGTH_CAP, int(np.quantile(lengths, SHARE_UNCUT, method="higher")))
    counts = _count_texts_by_word(texts, length)
    words = sorted(word for word, count in counts.items() if word and count >= MIN_TEXTS)
    if not words:
        raise BadInput(
            f"No word of {column.name} is in more than one training text, so there is nothing to "
            "learn from. Check that dataset.text names the right column."
        )
    words.sort(key=counts.__getitem__, reverse=True)
    return TextEncoding(str(column.name), words[: dataset.max_words], length)


def describe_texts(encoding: TextEncoding, features: pd.DataFrame, has_folds: bool) -> list[str]:
    """Return lines that give the fitted vocabulary and length, and the keys that change them."""
    fold = " in the first fold" if has_folds else ""
    cut = encoding.count_cut(features)
    return [
        f"The vocabulary has {pluralize(len(encoding.words), 'word')}{fold}. Rarer words count as "
        "unknown. To limit its size, set dataset.max_words.",
        f"Texts are cut after {pluralize(encoding.length, 'word')}{fold}, which shortens {cut:,} "
        f"of {len(features):,}. To change that, set dataset.max_length.",
    ]


def _count_texts_by_word(texts: Array, length: int) -> Counter[str]:
    """Return in how many texts each word is among the first `length` words."""
    counts, size = Counter[str](), BLOCK_TOKENS // length + 1
    for start in range(0, len(texts), size):
        words, owners = first_words(texts[start : start + size], length)
        encoded = words.dictionary_encode()
        distinct = encoded.dictionary.to_pylist()
        pairs = pd.unique(owners * len(distinct) + strings.to_numpy(encoded.indices))
        counts.update(dict(zip(distinct, np.bincount(pairs % len(distinct)).tolist(), strict=True)))
    return counts

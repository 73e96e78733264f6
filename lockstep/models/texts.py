"""Encoding a column of texts as tokens."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lockstep.core.text import pluralize
from lockstep.tables.columns import strings
from lockstep.tables.columns.words import count_words, first_words
from lockstep_spec import Array, Shape
from lockstep_spec.shapes import PADDING

UNKNOWN, FIRST_WORD = 1, 2  # the tokens after PADDING
UNKNOWN_WORD = "[?]"
BLOCK_TOKENS = 2**20


@dataclass(frozen=True)
class TextEncoding:
    """A vocabulary, and the length to which each text is cut or padded."""

    column: str
    words: list[str]  # the most common first. The token of words[i] is FIRST_WORD + i
    length: int

    @property
    def shape(self) -> Shape:
        return Shape("tokens", (self.length,), FIRST_WORD + len(self.words))

    @property
    def names(self) -> list[str]:
        return [self.column]

    @property
    def stored_values(self) -> int:
        """Return roughly how many values its JSON has."""
        return len(self.words)

    def transform(self, features: pd.DataFrame, rows: Array | slice) -> Array:
        """Return these rows' tokens, as (rows, length). An empty text is one unknown word."""
        texts = features[self.column].to_numpy()[rows]
        x = np.full((len(texts), self.length), PADDING, np.int64)
        for block in self._blocks(len(texts)):
            words, owners = first_words(texts[block], self.length)
            indices = pc.index_in(words, self._vocabulary).fill_null(UNKNOWN - FIRST_WORD)
            is_word = np.arange(self.length) < np.bincount(owners)[:, None]
            x[block][is_word] = FIRST_WORD + strings.to_numpy(indices)
        return x

    def decode(self, tokens: Array) -> list[str]:
        """Return the words of one row of tokens, without its padding."""
        return [
            UNKNOWN_WORD if token == UNKNOWN else self.words[token - FIRST_WORD]
            for token in tokens[tokens != PADDING]
        ]

    def count_cut(self, features: pd.DataFrame) -> int:
        """Return how many of the texts are too long to be encoded in full."""
        return int(np.count_nonzero(count_words(features[self.column].to_numpy()) > self.length))

    def notes(self, features: pd.DataFrame) -> Iterator[str]:
        """Yield notes on the texts that the network sees only in part, or not at all."""
        if cut := self.count_cut(features):
            yield (
                f"{self.column} has {pluralize(cut, 'text')} of more than "
                f"{pluralize(self.length, 'word')}. The model ignores the words after those."
            )
        blocks = (self.transform(features, block) for block in self._blocks(len(features)))
        if unknown := sum(int(np.count_nonzero(x.max(axis=1) == UNKNOWN)) for x in blocks):
            yield f"{self.column} has {pluralize(unknown, 'text')} with no known word."

    def _blocks(self, count: int) -> Iterator[slice]:
        size = BLOCK_TOKENS // self.length + 1
        return (slice(start, start + size) for start in range(0, count, size))

    @cached_property
    def _vocabulary(self) -> pa.Array:
        return strings.to_arrow(self.words)

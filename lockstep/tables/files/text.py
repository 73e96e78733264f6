"""From the bytes of a text file to its lines."""

import codecs
import io
import re
from collections.abc import Iterator

import charset_normalizer

from lockstep.core.text import quote_text
from lockstep.errors import BadInput
from lockstep.tables.columns.column import Notation
from lockstep.tables.columns.layout import CodePage

UNICODE = ["utf_8", "utf_16", "utf_32"]
# What spreadsheets save. Among all encodings, a Western table is often taken for a Czech one.
CODE_PAGES = ["cp1252", "cp1251", "cp932", "gb18030", "cp949", "big5"]


class DecodedText:
    """A decoded file. If a model was trained on a file in a code page, no other one is tried."""

    def __init__(
        self,
        data: bytes,
        name: str,
        encoding: str | None,
        trained_in: CodePage | None,
        notation: Notation,
    ) -> None:
        option, is_guessed = notation.to_give("encoding", "NAME"), not encoding
        if encoding:
            try:
                text = data.decode(encoding)
            except (LookupError, UnicodeError) as error:
                raise BadInput(f"Can't read {name} as {encoding}: {error}.") from None
        else:
            candidates = UNICODE + ([trained_in.name] if trained_in else CODE_PAGES)
            matches = charset_normalizer.from_bytes(data, cp_isolation=candidates, threshold=9)
            if not matches:
                odd = f"not {trained_in.name}, as in training" if trained_in else "unusual"
                raise BadInput(f"{name} is not text, or its encoding is {odd}. Give {option}.")
            # Its ranking is for prose. A table that is valid UTF-8 is that, however odd it looks.
            found = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset)
            text, encoding = str(found), found.encoding

        self.code_page: CodePage | None = None
        self.notes: list[str] = []
        encoding = codecs.lookup(encoding).name
        if not encoding.startswith("utf") and not text.isascii():
            self.code_page = CodePage(encoding, is_guessed)
            if is_guessed and (word := re.search(r"\w{0,20}[^\0-~]\w*", text)):
                self.notes.append(f"Read as {encoding}, giving {quote_text(word[0])} ({option}).")
        # Not `StringIO`, which takes four bytes for every character.
        self.utf_8 = re.sub(r"\A\ufeff?(sep=.(?=[\r\n]))?", "", text, count=1).encode()

    def lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self.utf_8), "utf-8", newline=None)

"""Detecting a text file's encoding, and decoding it."""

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
# Only those that spreadsheets save. Among all encodings, Western text is often detected as Czech.
CODE_PAGES = ["cp1252", "cp1251", "cp932", "gb18030", "cp949", "big5"]


class DecodedText:
    """A decoded file. If the model's training file had a code page, no other code page is tried."""

    def __init__(
        self,
        data: bytes,
        title: str,
        encoding: str | None,
        trained: CodePage | None,
        notation: Notation,
    ) -> None:
        is_guessed = not encoding
        hint = f"To set the encoding, use {notation.format_option('encoding', 'NAME')}."
        if encoding:
            try:
                text = data.decode(encoding)
            except (LookupError, UnicodeError) as error:
                raise BadInput(f"Can't read {title} as {encoding}: {error}.") from None
        else:
            candidates = UNICODE + ([trained.name] if trained else CODE_PAGES)
            matches = charset_normalizer.from_bytes(data, cp_isolation=candidates, threshold=9)
            if not matches:
                problem = f"not {trained.name} as in training" if trained else "unusual"
                raise BadInput(f"{title} is not text, or its encoding is {problem}. {hint}")
            # The library ranks matches as prose. Prefer valid UTF-8, however odd the text looks.
            best = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset)
            text, encoding = str(best), best.encoding

        self.code_page: CodePage | None = None
        self.notes: list[str] = []
        encoding = codecs.lookup(encoding).name
        if not encoding.startswith("utf") and not text.isascii():
            self.code_page = CodePage(encoding, is_guessed)
            if is_guessed and (word := re.search(r"\w{0,20}[^\0-~]\w*", text)):
                self.notes.append(f"Read as {encoding}, which gives {quote_text(word[0])}. {hint}")
        # Drop the BOM and Excel's "sep=;". Keep bytes, since `StringIO` takes four per character.
        self.utf_8 = re.sub(r"\A\ufeff?(sep=.(?=[\r\n]))?", "", text, count=1).encode()

    def lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self.utf_8), "utf-8", newline=None)

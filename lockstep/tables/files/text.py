"""Detecting a text file's encoding, and decoding it."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import suppress

from lockstep.core.text import quote_text
from lockstep.errors import BadInput
from lockstep.tables.columns.column import Notation
from lockstep.tables.columns.layout import CodePage

UNICODE = ["utf_8", "utf_16", "utf_32"]
# Only those that spreadsheets save. Among all encodings, Western text is often detected as Czech.
CODE_PAGES = ["cp1252", "cp1251", "cp932", "gb18030", "cp949", "big5"]
PREAMBLE = re.compile(rb"(\xef\xbb\xbf)?(sep=.(?=[\r\n]))?")  # a BOM and Excel's "sep=;"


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
        self.code_page: CodePage | None = None
        self.notes: list[str] = []
        self.encoding = "utf-8"
        if not encoding and data.isascii():  # It needs no copy, which is slow for a large file.
            self.utf_8 = _tidy(data)
            return

        is_guessed = not encoding
        hint = f"To set the encoding, use {notation.format_option('encoding', 'NAME')}."
        if encoding:
            try:
                text = data.decode(encoding)
            except (LookupError, UnicodeError) as error:
                raise BadInput(f"Can't read {title} as {encoding}: {error}.") from None
        else:
            if not (detected := _detect(data, [trained.name] if trained else CODE_PAGES)):
                problem = f"not {trained.name} as in training" if trained else "unusual"
                raise BadInput(f"{title} is not text, or its encoding is {problem}. {hint}")
            text, encoding = detected

        self.encoding = encoding = codecs.lookup(encoding).name
        if not encoding.startswith("utf") and not text.isascii():
            self.code_page = CodePage(encoding, is_guessed)
            if is_guessed and (word := re.search(r"\w{0,20}[^\0-~]\w*", text)):
                self.notes.append(f"Read as {encoding}, which gives {quote_text(word[0])}. {hint}")
        self.utf_8 = _tidy(text.encode())

    def lines(self) -> Iterator[str]:
        return map(bytes.decode, io.BytesIO(self.utf_8))


def unify_line_ends(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _tidy(utf_8: bytes) -> bytes:
    """Return the text without its preamble, and with one kind of line end."""
    preamble = PREAMBLE.match(utf_8)
    return unify_line_ends(utf_8[preamble.end() :] if preamble else utf_8)


def _detect(data: bytes, code_pages: list[str]) -> tuple[str, str] | None:
    """Return the text and its encoding. Valid UTF-8 is UTF-8, however odd the text looks."""
    with suppress(UnicodeError):
        return data.decode("utf-8-sig"), "utf-8"

    import charset_normalizer

    matches = charset_normalizer.from_bytes(data, cp_isolation=UNICODE + code_pages, threshold=9)
    return (str(matches[0]), matches[0].encoding) if matches else None

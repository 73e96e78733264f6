"""Standard output and error that never stop a command."""

import io
import sys
from typing import Any


class PipeThatMayClose(io.FileIO):
    """A stream that drops its output once the reader has gone, as `head` does after a few lines."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def make_streams_safe() -> None:
    """Let the command finish and write its files, whatever happens to what it prints."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if not isinstance(stream, io.TextIOWrapper):
            continue
        if stream is getattr(sys, f"__{name}__") and not stream.isatty():
            stream.flush()
            buffer = io.BufferedWriter(PipeThatMayClose(stream.fileno(), "w", closefd=False))
            stream = io.TextIOWrapper(buffer, stream.encoding, line_buffering=True)
            setattr(sys, name, stream)
        stream.reconfigure(errors="backslashreplace")  # a column's name may not fit its encoding

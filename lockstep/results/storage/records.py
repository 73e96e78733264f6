"""Reading and writing the results folder's JSON records, atomically and with a format version."""

import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from zipfile import BadZipFile

from lockstep.errors import BadInput

if TYPE_CHECKING:
    from pydantic import TypeAdapter

FORMAT = 4
FORMAT_FILE = "lockstep.json"
READ_ERRORS = (OSError, EOFError, ValueError, KeyError, TypeError, BadZipFile)  # of a damaged file

T = TypeVar("T")


class UnreadableResults(BadInput):
    """Something in the results folder is damaged or gone."""


def check_format(results: Path) -> int:
    """Return the format of a results folder, or raise `BadInput` if this Lockstep can't read it."""
    file = results / FORMAT_FILE
    if not file.exists():
        return FORMAT
    with suppress(*READ_ERRORS):
        if (record := read_record(file)).keys() == {"format"}:
            return record["format"]
    raise UnreadableResults(
        f"{file} is damaged, or is not Lockstep's. Move it away, or use another results folder."
    )


def write_format(results: Path) -> None:
    """Record the current format in a new or older folder. Its other files stay as they are."""
    if check_format(results) < FORMAT or not (results / FORMAT_FILE).exists():
        write_record(results / FORMAT_FILE, {})


def write_record(file: Path, record: dict[str, Any]) -> None:
    text = json.dumps({"format": FORMAT, **record}, indent=1, default=to_record)
    with atomic_write(file) as draft:
        draft.write_text(text, encoding="utf-8")


def read_record(file: Path) -> dict[str, Any]:
    """Read a JSON record, and raise `BadInput` if its format is newer than this Lockstep's."""
    record = json.loads(file.read_text(encoding="utf-8"))
    if record["format"] > FORMAT:
        raise BadInput(f"{file.parent} was written by a newer Lockstep. Upgrade to read it.")
    return record


def to_record(value: Any) -> dict[str, Any]:
    """Return a dataclass's fields by their stored names, which an `alias` may give."""
    if hasattr(value, "to_record"):  # it has a stored form of its own
        return value.to_record()
    stored = [field for field in fields(value) if field.name != "folder"]  # folders can move
    return {field.metadata.get("alias", field.name): getattr(value, field.name) for field in stored}


def load_record(cls: type[T], file: Path) -> T:
    """Read a dataclass from a file. If it has a `folder` field, that is the file's folder."""
    return parse_record(cls, read_record(file) | {"folder": file.parent})


def parse_record(cls: type[T], record: dict[str, Any]) -> T:
    """Build a dataclass from a record, ignoring keys that it has no field for."""
    return _adapter(cls).validate_python(record)  # type: ignore[arg-type]


@cache
def _adapter(cls: type) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter  # imported late, so that a command records its start sooner

    return TypeAdapter(cls)


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Turn the errors of a damaged or missing file into an `UnreadableResults` about `path`."""
    try:
        yield
    except READ_ERRORS as error:
        cause = str(error).partition("\n")[0]
        message = f"Can't read {path}: {cause}. Delete it, and train again."
        raise UnreadableResults(message) from None


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or folder, and on success rename it to `path`."""
    drafts = path.with_name(f".writing-{secrets.token_hex(4)}")
    drafts.mkdir(parents=True)
    try:
        yield drafts / path.name
        (drafts / path.name).replace(path)
    finally:
        shutil.rmtree(drafts, ignore_errors=True)


def timestamped_name(prefix: str, seconds: float) -> str:
    """Return a unique name. Names with the same prefix sort by time."""
    moment = datetime.fromtimestamp(seconds, UTC)
    return f"{prefix}.{moment:%Y%m%dT%H%M%S.%f}.{secrets.token_hex(2)}"

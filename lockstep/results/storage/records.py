"""Files and folders that appear whole or not at all, and the version of their format."""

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

FORMAT = 2
FORMAT_FILE = "lockstep.json"

Kind = TypeVar("Kind")


class UnreadableResults(BadInput):
    """Something in the results folder is damaged or gone."""


def read_format(results: Path) -> int:
    """Return the format of a results folder, or raise `BadInput` if this Lockstep can't read it."""
    if not (results / FORMAT_FILE).exists():
        return FORMAT
    with suppress(UnreadableResults), translate_read_errors(results / FORMAT_FILE):
        if (facts := read_record(results / FORMAT_FILE)).keys() == {"format"}:
            return facts["format"]
    raise UnreadableResults(
        f"{results / FORMAT_FILE} is damaged, or is not Lockstep's. Move it away, or use another results "
        "folder."
    )


def check_format(results: Path) -> None:
    read_format(results)


def write_format(results: Path) -> None:
    """Mark a new folder, or raise the mark of an older one, whose files stay as they are."""
    if read_format(results) < FORMAT or not (results / FORMAT_FILE).exists():
        write_record(results / FORMAT_FILE, {})


def write_record(file: Path, facts: dict[str, Any]) -> None:
    text = json.dumps({"format": FORMAT, **facts}, indent=1, default=to_record)
    with atomic_write(file) as draft:
        draft.write_text(text, encoding="utf-8")


def read_record(file: Path) -> dict[str, Any]:
    facts = json.loads(file.read_text(encoding="utf-8"))
    if facts["format"] > FORMAT:
        raise BadInput(f"{file.parent} was written by a newer Lockstep. Upgrade to read it.")
    return facts


def to_record(value: Any) -> dict[str, Any]:
    """Return a dataclass's fields by their stored names, which an `alias` may give."""
    return {f.metadata.get("alias", f.name): getattr(value, f.name) for f in fields(value)}


def parse_record(kind: type[Kind], facts: dict[str, Any]) -> Kind:
    """A dataclass, from those of the facts that it has fields for."""
    return _adapter(kind).validate_python(facts)  # type: ignore[arg-type]


@cache
def _adapter(kind: type) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter  # a command records its start without waiting for this

    return TypeAdapter(kind)


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, KeyError, TypeError, BadZipFile) as error:
        cause = str(error).partition("\n")[0]
        raise UnreadableResults(
            f"Can't read {path}: {cause}. Delete it, and train again."
        ) from None


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Gives a path at which to make a file or a folder, which then takes the place of this one."""
    drafts = path.with_name(f".writing-{secrets.token_hex(4)}")
    drafts.mkdir(parents=True)
    try:
        yield drafts / path.name
        (drafts / path.name).replace(path)
    finally:
        shutil.rmtree(drafts, ignore_errors=True)


def timestamped_name(prefix: str, seconds: float) -> str:
    """Names with the same prefix sort by time."""
    return (
        f"{prefix}.{datetime.fromtimestamp(seconds, UTC):%Y%m%dT%H%M%S.%f}.{secrets.token_hex(2)}"
    )

"""Files and folders that appear whole or not at all, and the version of their format."""

import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from zipfile import BadZipFile

from lockstep.errors import BadInput

if TYPE_CHECKING:
    from pydantic import TypeAdapter

FORMAT = 2
MARK = "lockstep.json"

Kind = TypeVar("Kind")


class Unreadable(BadInput):
    """Something in the results folder is damaged or gone."""


def format_of(results: Path) -> int:
    """Return the format of a results folder, or raise `BadInput` if this Lockstep can't read it."""
    if not (results / MARK).exists():
        return FORMAT
    with suppress(Unreadable), reading(results / MARK):
        if (facts := read_record(results / MARK)).keys() == {"format"}:
            return facts["format"]
    raise Unreadable(
        f"{results / MARK} is damaged, or is not Lockstep's. Move it away, or use another results "
        "folder."
    )


def check_format(results: Path) -> None:
    format_of(results)


def mark_format(results: Path) -> None:
    """Mark a new folder, or raise the mark of an older one, whose files stay as they are."""
    if format_of(results) < FORMAT or not (results / MARK).exists():
        write_record(results / MARK, {})


def write_record(file: Path, facts: dict[str, Any]) -> None:
    text = json.dumps({"format": FORMAT, **facts}, indent=1, default=asdict)
    with written_whole(file) as draft:
        draft.write_text(text, encoding="utf-8")


def read_record(file: Path) -> dict[str, Any]:
    facts = json.loads(file.read_text(encoding="utf-8"))
    if facts["format"] > FORMAT:
        raise BadInput(f"{file.parent} was written by a newer Lockstep. Upgrade to read it.")
    return facts


def as_a(kind: type[Kind], facts: dict[str, Any]) -> Kind:
    """A dataclass, from those of the facts that it has fields for."""
    return _adapter(kind).validate_python(facts)  # type: ignore[arg-type]


@cache
def _adapter(kind: type) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter  # a command records its start without waiting for this

    return TypeAdapter(kind)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, KeyError, TypeError, BadZipFile) as error:
        cause = str(error).partition("\n")[0]
        raise Unreadable(f"Can't read {path}: {cause}. Delete it, and train again.") from None


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Gives a path at which to make a file or a folder, which then takes the place of this one."""
    drafts = path.with_name(f".writing-{secrets.token_hex(4)}")
    drafts.mkdir(parents=True)
    try:
        yield drafts / path.name
        (drafts / path.name).replace(path)
    finally:
        shutil.rmtree(drafts, ignore_errors=True)


def new_name(prefix: str, seconds: float) -> str:
    """Names with the same prefix sort by time."""
    return (
        f"{prefix}.{datetime.fromtimestamp(seconds, UTC):%Y%m%dT%H%M%S.%f}.{secrets.token_hex(2)}"
    )

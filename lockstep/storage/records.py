"""Files and folders that appear whole or not at all, and the version of their format."""

import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from zipfile import BadZipFile

from pydantic import TypeAdapter

from lockstep.errors import BadInput

FORMAT = 1
MARK = "lockstep.json"

Kind = TypeVar("Kind")


class Unreadable(BadInput):
    """Something in the results folder is damaged or gone."""


def check_format(results: Path) -> None:
    if (results / MARK).exists():
        with reading(results / MARK):
            read_record(results / MARK)


def mark_format(results: Path) -> None:
    check_format(results)
    if not (results / MARK).exists():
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
def _adapter(kind: type) -> TypeAdapter[Any]:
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

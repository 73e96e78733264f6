"""The files that a user asks a command to write, and which existing files they may replace.

Lockstep remembers the hash of each output under the hash of its path. A file counts as Lockstep's
own only while it is at that path with that content.
"""

import hashlib
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_state_path

from lockstep.errors import BadInput
from lockstep.results.storage.checksums import file_sha256
from lockstep.results.storage.records import READ_ERRORS, atomic_write, read_record


@dataclass(frozen=True)
class OutputFiles:
    """The outputs of one command. Check them all before writing any."""

    results: Path | None  # None for a command that has no results folder
    force: bool
    training_files: Collection[Path]
    input_files: Collection[Path] = ()
    default_paths: Collection[Path] = ()  # inside the results folder, so they are Lockstep's own

    def check(self, file: Path, flag: str) -> None:
        """Raise `BadInput` if writing to this path would replace something that it must not."""
        if not os.path.lexists(file):
            return
        advice = f"Name another file with {flag}"
        if any(_is_same_file(file, other) for other in self.input_files):
            raise BadInput(f"{file} is the input file, which is never overwritten. {advice}.")
        if self._is_training_file(file):
            raise BadInput(f"{file} is a training file, which is never overwritten. {advice}.")
        if file.is_dir():
            raise BadInput(f"{file} is a folder. {advice}.")
        if self.force:
            return
        if file.is_symlink():
            cause = "is a link, which Lockstep did not make"
        elif file in self.default_paths or file_sha256(file) in self._saved_hashes(file):
            return
        elif self._saved_hashes(file):
            cause = "has changed since Lockstep wrote it"
        else:
            cause = "exists, and Lockstep has no record of writing it"
        raise BadInput(f"{file} {cause}. {advice}, or add --force to replace it.")

    @contextmanager
    def writing(self, file: Path, flag: str) -> Iterator[Path]:
        """Yield a path to write to, then move it to `file` and record that Lockstep wrote it."""
        try:
            with atomic_write(file) as draft:
                yield draft
                sha256 = file_sha256(draft)
                self.check(file, flag)  # the user may have saved a file there in the meantime
        except OSError as error:
            raise BadInput(
                f"Can't write {file}: {error.strerror}. Name another file with {flag}."
            ) from None
        if sha256 and file not in self.default_paths:
            for hash_file in self._hash_files(file):
                with suppress(OSError), atomic_write(hash_file) as draft:
                    draft.write_text(sha256, encoding="ascii")

    def _is_training_file(self, file: Path) -> bool:
        """Return whether any run trained on this file, or on one with its name and hash."""
        if any(_is_same_file(file, other) for other in self.training_files):
            return True
        hashes, name = set(), Path(os.path.realpath(file)).name  # the file may have moved
        for run_file in self.results.glob("runs/*/*/run.json") if self.results else ():
            with suppress(*READ_ERRORS):
                record = read_record(run_file)
                if Path(record["settings"]["dataset"].get("path") or "").name in (name, file.name):
                    hashes.add(record["data_sha256"])
        return bool(hashes) and file_sha256(file) in hashes

    def _saved_hashes(self, file: Path) -> set[str]:
        hashes = set()
        for hash_file in self._hash_files(file):
            with suppress(OSError, ValueError):
                hashes.add(hash_file.read_text(encoding="ascii"))
        return hashes

    def _hash_files(self, file: Path) -> list[Path]:
        """Return the files that hold this output's hash."""
        # The user's state folder works across results folders. The results folder has a copy,
        # since a container's home folder is often read-only or thrown away.
        folders = [self.results / ".outputs"] if self.results else []
        with suppress(OSError, RuntimeError):  # the user has no home folder
            folders.append(user_state_path("lockstep", appauthor=False) / "outputs")
        path = Path(os.path.realpath(file.parent), file.name)
        return [folder / hashlib.sha256(bytes(path)).hexdigest() for folder in folders]


def _is_same_file(file: Path, other: Path) -> bool:
    try:
        return file.samefile(other)
    except OSError:
        return False

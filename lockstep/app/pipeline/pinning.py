"""Making sure that all jobs of a command see the same version of each of the user's files."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lockstep.config.schema import Config, FileDataset
from lockstep.core.limits import MAX_BYTES
from lockstep.errors import BadInput
from lockstep.results.storage.checksums import file_sha256


class PinnedFiles:
    """The hash that each file had when the command started. It travels with each job."""

    def __init__(self, configs: Iterable[Config] = ()) -> None:
        paths = {each.dataset.path for each in configs if isinstance(each.dataset, FileDataset)}
        self._hashes = {path: _version(path) for path in paths}

    @contextmanager
    def unchanged(self, config: Config) -> Iterator[None]:
        """Raise `BadInput` unless the config's file is the pinned version once it has been read.

        This also takes the place of any error about the other version's content.
        """
        if not isinstance(config.dataset, FileDataset):
            yield
            return
        path = config.dataset.path
        if path not in self._hashes:
            self._hashes[path] = _version(path)
        try:
            yield
        except Exception:
            self._check(path)
            raise
        self._check(path)

    def _check(self, path: str) -> None:
        if _version(path) != self._hashes[path]:
            raise BadInput(
                f"{path} has changed since the command started, and all its jobs must train on "
                "the same version. Run the command again, and leave the file as it is meanwhile."
            ) from None


def _version(path: str) -> str | None:
    """Return None for a file that reading will refuse anyway, with a message of its own."""
    with suppress(OSError, ValueError):
        if Path(path).stat().st_size <= MAX_BYTES:
            return file_sha256(Path(path))
    return None

"""Making sure that all jobs of a command see the same version of each of the user's files."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lockstep.config.schema import Config, FileDataset
from lockstep.core.limits import MAX_BYTES, TooLarge
from lockstep.errors import BadInput
from lockstep.results.storage.checksums import file_sha256


class PinnedFiles:
    """The hash that each file had when the command started. It is sent along with each job."""

    def __init__(self, configs: Iterable[Config] = ()) -> None:
        paths = {c.dataset.path for c in configs if isinstance(c.dataset, FileDataset)}
        self._hashes = {path: _hash_file(path) for path in paths}

    @contextmanager
    def unchanged(self, config: Config) -> Iterator[None]:
        """Raise `BadInput` if the config's file has changed by the time the block has read it."""
        if not isinstance(config.dataset, FileDataset):
            yield
            return
        path = config.dataset.path
        if path not in self._hashes:
            self._hashes[path] = _hash_file(path)
        try:
            yield
        except TooLarge:  # Hashing so large a file again would only delay the message.
            raise
        except Exception:
            self._check(path)  # a change explains any error about the content, so it comes first
            raise
        self._check(path)

    def _check(self, path: str) -> None:
        if _hash_file(path) != self._hashes[path]:
            raise BadInput(
                f"{path} has changed since the command started, but all jobs must train on the "
                "same version. Run the command again, and don't edit the file until it ends."
            ) from None


def _hash_file(path: str) -> str | None:
    """Return the SHA-256, or None for a missing or oversized file, which reading will refuse."""
    with suppress(OSError, ValueError):
        if Path(path).stat().st_size <= MAX_BYTES:
            return file_sha256(Path(path))
    return None

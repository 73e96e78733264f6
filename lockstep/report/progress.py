"""A progress bar on standard error."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the share that is done. Shows nothing outside a terminal."""
    console = Console(stderr=True)
    # Rich 13 ignores TTY_INTERACTIVE, and even a disabled bar prints an empty line there.
    if not console.is_interactive or os.environ.get("TTY_INTERACTIVE") == "0":
        yield lambda share: None
        return
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    bar = Progress(
        *columns,
        TimeElapsedColumn(),
        console=console,
        transient=True,
        refresh_per_second=5,
    )
    task = bar.add_task(label, total=None)
    with bar:
        yield lambda share: bar.update(task, completed=share, total=1)


@contextmanager
def watching(label: str, share: Callable[[], float]) -> Iterator[None]:
    """A bar for work that goes on in other processes."""
    done = Event()

    def watch(progress: Callable[[float], None]) -> None:
        while not done.wait(1):
            progress(share())

    with progress_bar(label) as progress:
        Thread(target=watch, args=(progress,), daemon=True).start()
        try:
            yield
        finally:
            done.set()

"""A progress bar on standard error."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn


class SetProgress(Protocol):
    def __call__(self, fraction: float, note: str | None = None) -> None:
        """Set the progress, from 0 to 1, and optionally the text after the bar."""


@contextmanager
def progress_bar(label: str) -> Iterator[SetProgress]:
    """Show a bar if in a terminal, and yield a function that updates it."""
    console = Console(stderr=True)
    # Rich 13 ignores TTY_INTERACTIVE, and even a disabled bar prints an empty line there.
    if not console.is_interactive or os.environ.get("TTY_INTERACTIVE") == "0":
        yield lambda fraction, note=None: None
        return
    label_column = TextColumn("{task.description}", markup=False)
    note_column = TextColumn("{task.fields[note]}", markup=False)
    columns = (label_column, BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), note_column)
    bar = Progress(*columns, console=console, transient=True, refresh_per_second=5)
    task = bar.add_task(label, total=None, note="")

    def set_progress(fraction: float, note: str | None = None) -> None:
        bar.update(task, completed=fraction, total=1, note=note or bar.tasks[0].fields["note"])

    with bar:
        yield set_progress


@contextmanager
def polling_progress_bar(label: str, get_progress: Callable[[], float]) -> Iterator[None]:
    """Show a bar for work in other processes, calling `get_progress` once a second."""
    done = Event()
    with progress_bar(label) as set_progress:

        def poll() -> None:
            while not done.wait(1):
                set_progress(get_progress())

        Thread(target=poll, daemon=True).start()
        try:
            yield
        finally:
            done.set()

"""The initializer of joblib's processes."""

import os
import time
from contextlib import suppress
from threading import Thread

import psutil


def exit_with_parent(pid: int) -> None:
    """Make this process exit when its parent does, and leave the progress bar to the parent.
    If the parent is killed, joblib itself leaves this process and its workers for minutes."""
    os.environ["TTY_INTERACTIVE"] = "0"  # Rich then draws no progress bar
    Thread(target=_wait_then_exit, args=(pid,), daemon=True).start()


def _wait_then_exit(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        while parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.1)
    os._exit(1)

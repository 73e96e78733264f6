"""What each of joblib's processes does as it starts."""

import os
import time
from contextlib import suppress
from threading import Thread

import psutil


def exit_with_parent(pid: int) -> None:
    """Leave the terminal to the command, and end when it does. If it were killed, joblib would
    leave this process and its workers waiting for minutes."""
    os.environ["TTY_INTERACTIVE"] = "0"  # Rich then draws no progress bar
    Thread(target=_follow, args=(pid,), daemon=True).start()


def _follow(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        command = psutil.Process(pid)
        while command.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.1)
    os._exit(1)

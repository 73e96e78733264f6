"""The time and the peak memory of whole commands. It reads /proc, so it needs Linux."""

import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Footprint(NamedTuple):
    seconds: float
    megabytes: dict[str, float]  # the peak of "command", and of each worker by its name


def footprint(*arguments: str) -> Footprint:
    """Of Python with these arguments."""
    started, peaks = time.perf_counter(), {}
    process = psutil.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error, OSError):
            peaks["command"] = _peak(process.pid)
            for child in process.children():
                if "lockstep.training.workers" in (words := child.cmdline()):
                    peaks[Path(words[-1]).stem] = _peak(child.pid)
        time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"{arguments} ended with status {process.returncode}")
    return Footprint(time.perf_counter() - started, peaks)


def _peak(pid: int) -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    if not found:
        raise psutil.NoSuchProcess(pid)
    return int(found[1]) / 1024

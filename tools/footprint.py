"""Measuring a command's time and peak memory. This reads /proc, so it needs Linux."""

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
    megabytes: dict[str, float]  # peak memory of "command", and of each worker by name
    total_megabytes: float  # the peak of all the processes together


def measure_footprint(*arguments: str) -> Footprint:
    """Run Python with these arguments, and return its time and each process's peak memory."""
    started, peaks, total = time.perf_counter(), {}, 0.0
    process = psutil.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error, OSError):
            peaks["command"] = _peak_megabytes(process.pid)
            children = process.children()
            total = max(total, sum(p.memory_info().rss for p in (process, *children)) / 2**20)
            for child in children:
                if "lockstep.training.workers" in (cmdline := child.cmdline()):
                    peaks[Path(cmdline[-1]).stem] = _peak_megabytes(child.pid)
        time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"{arguments} exited with status {process.returncode}")
    return Footprint(time.perf_counter() - started, peaks, total)


def _peak_megabytes(pid: int) -> float:
    match = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    if not match:
        raise psutil.NoSuchProcess(pid)
    return int(match[1]) / 1024

"""The machine that is being timed."""

import os
import platform
import re
from contextlib import suppress
from pathlib import Path

import psutil

CAN_PIN = hasattr(psutil.Process, "cpu_affinity")  # macOS can't


def cores() -> list[int]:
    """Those that this process may use."""
    return psutil.Process().cpu_affinity() if CAN_PIN else list(range(os.cpu_count() or 1))


def pin(pid: int, threads: int) -> None:
    """Keep a process that has only just started, and all its threads, to so many cores."""
    if CAN_PIN:
        with suppress(psutil.NoSuchProcess):  # whoever waits for it reports that
            psutil.Process(pid).cpu_affinity(cores()[-threads:])


def seconds_accounted_for(pid: int, threads: int) -> float:
    """So far, for each core that it is pinned to: the process's own time, and idle time."""
    own, pinned = 0.0, cores()[-threads:]
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        own = sum(sum(each.cpu_times()[:2]) for each in (process, *process.children()))
    by_core = enumerate(psutil.cpu_times(percpu=True))
    idle = [times.idle for core, times in by_core if core in pinned]
    return (own + sum(idle)) / len(pinned)


def description() -> str:
    return f"{_processor()}, {len(cores())} cores, {platform.machine()} {platform.system()}"


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    found = info.exists() and re.search(r"^model name\s*: (.+)", info.read_text(), re.MULTILINE)
    return found[1] if found else platform.processor() or "unknown processor"

"""The machine that `bench` runs on: its cores, how busy they are, and its description."""

import platform
import re
from contextlib import suppress
from pathlib import Path

import psutil

from lockstep.core.child_process import available_cores

CAN_PIN = hasattr(psutil.Process, "cpu_affinity")  # macOS can't


def pin(pid: int, threads: int) -> None:
    """Restrict a new process, and the threads that it will start, to `threads` cores."""
    if CAN_PIN:
        with suppress(psutil.NoSuchProcess):  # the code that waits for the process reports this
            psutil.Process(pid).cpu_affinity(available_cores()[-threads:])


def own_and_idle_seconds(pid: int, threads: int) -> float:
    """Return a pinned process's CPU time plus its cores' idle time so far, divided by the cores."""
    cpu_seconds, pinned = 0.0, available_cores()[-threads:]
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        cpu_seconds = sum(sum(process.cpu_times()[:2]) for process in (parent, *parent.children()))
    by_core = enumerate(psutil.cpu_times(percpu=True))
    idle_seconds = sum(times.idle for core, times in by_core if core in pinned)
    return (cpu_seconds + idle_seconds) / len(pinned)


def description() -> str:
    info = Path("/proc/cpuinfo")
    match = info.exists() and re.search(r"^model name\s*: (.+)", info.read_text(), re.MULTILINE)
    processor = match[1] if match else platform.processor() or "unknown processor"
    return f"{processor}, {len(available_cores())} cores, {platform.machine()} {platform.system()}"

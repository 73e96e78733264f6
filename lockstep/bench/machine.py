"""The machine that is being timed."""

import os
import platform
import re
from pathlib import Path

import psutil

CAN_PIN = hasattr(psutil.Process, "cpu_affinity")  # macOS can't


def cores() -> list[int]:
    """Those that this process may use."""
    return psutil.Process().cpu_affinity() if CAN_PIN else list(range(os.cpu_count() or 1))


def description() -> str:
    return f"{_processor()}, {len(cores())} cores, {platform.machine()} {platform.system()}"


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    found = info.exists() and re.search(r"^model name\s*: (.+)", info.read_text(), re.MULTILINE)
    return found[1] if found else platform.processor() or "unknown processor"

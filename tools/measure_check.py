"""Time `check` and `convert` as whole commands, and print the tables for their docs."""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.networks.injected_faults import FAULTS, LATE_FAULTS, UNLISTED
from tests.networks.styles import network, source
from tools.footprint import measure_footprint

REPEATS = 3
PAIRS, PRETRAINED = Path("tests/ports/pairs"), Path("tests/ports/pretrained")
NETWORKS = {
    "6-4-1, Adam": "6-4-1 sigmoid bce adam",
    "784-128-10, SGD": "784-128-10 sigmoid crossentropy sgd",
    "784-128-10, Adam": "784-128-10 sigmoid crossentropy adam",
}
PLANTED = {
    "Correct": [],
    "Two known faults": [FAULTS["no derivative"], FAULTS["bias as one number"]],
    "A fault from step 150": [LATE_FAULTS["ascends late"]],
    "An unknown fault": [UNLISTED["slope squared"]],
}


def commands(folder: Path) -> dict[str, list[object]]:
    found: dict[str, list[object]] = {
        "Importing Keras, for comparison": ["-c", "import keras"],
        "`check`, a NumPy network": ["run.py", "check", "examples/correct.py"],
    }
    for title, name in (("a small CNN", "strided_cnn"), ("a small transformer", "text_encoder")):
        files = [PAIRS / name / f"in_{framework}.py" for framework in ("keras", "torch")]
        found[f"`check`, {title}, with 200 steps"] = ["run.py", "check", *files]
    files = [PAIRS / "text_encoder" / f"in_{framework}.py" for framework in ("torch", "nnx")]
    found["`check`, that transformer in PyTorch and Flax"] = ["run.py", "check", *files]
    for title, name in (("ResNet-50", "resnet50"), ("DistilBERT", "distilbert")):
        files = [PRETRAINED / f"{name}_{framework}.py" for framework in ("torch", "keras")]
        out = ["--out", folder / "model.weights.h5", "--force"]
        found[f"`convert`, {title}"] = ["run.py", "convert", *files, *out]
        found[f"`check`, {title}, with gradients"] = ["run.py", "check", *files]
    return found


def print_commands() -> None:
    """Print the table of docs/ports.md."""
    print("| Command | Seconds | Memory of all processes, GiB |\n|---|---|---|")
    with TemporaryDirectory() as folder:
        for title, arguments in commands(Path(folder)).items():
            runs = [measure_footprint(*map(str, arguments)) for _ in range(REPEATS)]
            seconds = median(run.seconds for run in runs)
            gibibytes = max(run.total_megabytes for run in runs) / 1024
            print(f"| {title} | {seconds:.1f} | {gibibytes:.1f} |", flush=True)


def print_handwritten() -> None:
    """Print the table of docs/handwritten.md."""
    print(f"| Network | {' | '.join(PLANTED)} |\n|---|{'---|' * len(PLANTED)}")
    with TemporaryDirectory() as folder:
        file = Path(folder) / "mine.py"
        for title, line in NETWORKS.items():
            cells = [title]
            for faults in PLANTED.values():
                edits = [edit for fault in faults for edit in fault.edits]
                file.write_text(source(network(line), "rows", *edits), encoding="utf-8")
                times = [cpu_seconds(file, has_bug=bool(faults)) for _ in range(REPEATS)]
                cells.append(f"{median(times):.1f}")
            print(f"| {' | '.join(cells)} |", flush=True)


def cpu_seconds(file: Path, has_bug: bool) -> float:
    """Check this file, and return the CPU time of all the processes."""
    before = os.times()
    done = subprocess.run([sys.executable, "run.py", "check", file], capture_output=True, text=True)
    after = os.times()
    if done.returncode != has_bug:
        raise SystemExit(f"The check exited with status {done.returncode}.\n{done.stdout}")
    user = after.children_user - before.children_user
    return user + after.children_system - before.children_system


if __name__ == "__main__":
    print_handwritten()
    print()
    print_commands()

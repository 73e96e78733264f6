"""The tests that need PyTorch's own objects, in a child process: this one loads no framework."""

import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1] / "frameworks/torch_layers.py"


@pytest.mark.slow
def test_groups_of_texts_added_layers_and_exported_source():
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--noconftest",
        "-p",
        "no:cacheprovider",
        TESTS,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

"""The tests of JAX's native loop and export, in a child process: this one loads no framework."""

import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1] / "frameworks/jax_native.py"
QUICK = "predict and vector"


@pytest.mark.parametrize("chosen", [QUICK, pytest.param(f"not ({QUICK})", marks=pytest.mark.long)])
@pytest.mark.slow
def test_native_training_and_exported_source(chosen):
    options = ["-q", "--noconftest", "-p", "no:cacheprovider", "-k", chosen]
    command = [sys.executable, "-m", "pytest", *options, TESTS]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

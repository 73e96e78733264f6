"""The tests that need Keras' own objects, in a child process: this one loads no framework."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.slow
def test_groups_of_texts_compiled_convolutions_added_layers_and_exports(tmp_path):
    report = tmp_path / "report.json"
    command = [sys.executable, ROOT / "tests/frameworks/keras_layers.py", report]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "-1", "PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr

    errors = json.loads(report.read_text())
    assert errors
    assert not any(errors.values()), "\n".join(filter(None, errors.values()))

"""Check docs/frameworks.md against the installed Keras, PyTorch and JAX.

Each framework's probes run in a process of their own, because TensorFlow and PyTorch must not share
one. The probe of the row "Leaky ReLU" is the function `probe_leaky_relu`.
"""

import ast
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parents[1]
PAGE = TESTS.parent / "docs/frameworks.md"
COLUMNS = ["Item", "Keras", "PyTorch", "JAX", "Lockstep"]
SCRIPTS = {
    "Keras": TESTS / "frameworks/in_keras.py",
    "PyTorch": TESTS / "frameworks/in_torch.py",
    "JAX": TESTS / "frameworks/in_jax.py",
}


def items_with_a_cell(framework):
    items = []
    for line in PAGE.read_text(encoding="utf-8").splitlines():
        if line.startswith("|") and not line.startswith("|---"):
            cells = [cell.strip() for cell in line.split("|")[1:-1]]
            if cells != COLUMNS and dict(zip(COLUMNS, cells, strict=True))[framework]:
                items.append(cells[0])
    return items


def probe_of(item):
    return "probe_" + re.sub(r"\W+", "_", item.lower())


def probes_in(script):
    tree = ast.parse(script.read_text(encoding="utf-8"))
    names = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    return [name for name in names if name.startswith("probe_")]


def run_script(script, argument, tmp_path):
    environment = os.environ | {
        "KERAS_BACKEND": "tensorflow",
        "KERAS_HOME": str(tmp_path),  # a user's keras.json would change the defaults
        "CUDA_VISIBLE_DEVICES": "-1",
        "JAX_PLATFORMS": "cpu",
        "PYTHONPATH": str(TESTS.parent),
        "PYTHONOPTIMIZE": "",  # keeps the probes' asserts
    }
    command = [sys.executable, script, argument]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("framework", SCRIPTS)
def test_each_row_has_a_probe_and_each_probe_a_row(framework):
    rows = [probe_of(item) for item in items_with_a_cell(framework)]
    assert len(set(rows)) == len(rows) > 0
    assert sorted(rows) == sorted(probes_in(SCRIPTS[framework]))


@pytest.mark.parametrize("framework", SCRIPTS)
@pytest.mark.slow
def test_the_framework_does_what_the_page_says(framework, tmp_path):
    report = tmp_path / "report.json"
    run_script(SCRIPTS[framework], report, tmp_path)

    errors = json.loads(report.read_text())
    assert list(errors) == probes_in(SCRIPTS[framework])
    items = {probe_of(item): item for item in items_with_a_cell(framework)}
    failed = {items.get(probe, probe): error for probe, error in errors.items() if error}
    if failed:
        details = "\n".join(f"{item}:\n{error}" for item, error in failed.items())
        summary = f"{framework} differs from {PAGE.name} in: {', '.join(failed)}"
        pytest.fail(f"{summary}\n\n{details}", pytrace=False)


@pytest.mark.parametrize(
    "check", ["keras_moments", "xla_flags", "torch_update_rules", "torch_lazy_import"]
)
@pytest.mark.slow
def test_the_internals_that_lockstep_relies_on(check, tmp_path):
    run_script(TESTS / "frameworks/internals.py", check, tmp_path)

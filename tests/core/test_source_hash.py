"""A job's key covers the code that can change a run or its verdict, and not the code around it."""

import ast
import shutil
from importlib.machinery import PathFinder

import pytest
from support import ROOT

from lockstep.core.source_hash import NOT_HASHED, source_sha256

PACKAGE = ROOT / "lockstep"


@pytest.fixture
def editing_changes_the_hash(tmp_path, monkeypatch):
    """Return a function that edits a file in a copy of Lockstep, and compares the hashes."""
    shutil.copytree(PACKAGE, tmp_path / "lockstep", ignore=shutil.ignore_patterns("__pycache__"))
    spec = PathFinder.find_spec("lockstep", [str(tmp_path)])
    monkeypatch.setattr("lockstep.core.source_hash.find_spec", lambda module: spec)

    def edit(name):
        file, before = tmp_path / "lockstep" / name, source_sha256.__wrapped__("lockstep")
        file.write_bytes(file.read_bytes() + b"# edited\n")
        return source_sha256.__wrapped__("lockstep") != before

    return edit


def test_figures_and_commands_are_left_out(editing_changes_the_hash):
    names = ["reporting/figures/__init__.py", "app/cli/main.py", "check/check.py", "testing.py"]
    assert list(filter(editing_changes_the_hash, names)) == []


def test_whatever_trains_stores_or_compares_is_hashed(editing_changes_the_hash):
    folders = (
        "app/pipeline config core data examples models results/storage tables training verdict"
    )
    names = [f"{folder}/__init__.py" for folder in folders.split()]
    assert list(filter(editing_changes_the_hash, names)) == names


def test_every_path_that_is_left_out_exists():
    assert {name for name in NOT_HASHED if not (PACKAGE / name).exists()} <= {"conf"}


def test_hashed_code_imports_no_code_that_is_left_out():
    """The exception is `app/`, which passes finished runs on to be drawn, logged and printed."""
    left_out = tuple(
        f"lockstep.{name.removesuffix('.py')}.".replace("/", ".") for name in NOT_HASHED
    )
    for file in PACKAGE.glob("*/**/*.py"):
        if any(map(file.relative_to(PACKAGE).is_relative_to, ["app", *NOT_HASHED])):
            continue
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                imported = [f"{prefix}{alias.name}." for alias in node.names]
                assert not [name for name in imported if name.startswith(left_out)], file


def test_a_users_package_is_hashed_whatever_its_folders_are_called(tmp_path, monkeypatch):
    (file := tmp_path / "my_trainer/check/rules.py").parent.mkdir(parents=True)
    (tmp_path / "my_trainer/__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    before = source_sha256.__wrapped__("my_trainer.Trainer")
    file.write_text("LIMIT = 1\n")
    assert source_sha256.__wrapped__("my_trainer.Trainer") != before

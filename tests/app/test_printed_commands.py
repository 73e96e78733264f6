"""The commands that Lockstep prints start the right Python, and are quoted for the user's shell."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from support import ROOT

from lockstep.app.cli.main import main
from lockstep.app.program import MAIN_MODULE, program
from lockstep.core.shell import install_command, shell_command

pytestmark = pytest.mark.skipif(os.name != "posix", reason="simulates other systems on POSIX")

SPACED_PYTHON = r"C:\Program Files\Python\python.exe"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Work in a folder whose .venv is running, while the PATH has only the base installation."""
    base, venv = tmp_path / "base", tmp_path / "project/.venv/bin"
    for file in (base / "python", base / "lockstep", venv / "lockstep"):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(0o755)
    (venv / "python").symlink_to(base / "python")
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("PATH", str(base))
    monkeypatch.setattr(sys, "executable", str(venv / "python"))
    # A macOS framework build replaces argv[0] with the base interpreter.
    monkeypatch.setattr(sys, "orig_argv", [str(base / "python"), "run.py"])
    monkeypatch.setattr("sysconfig.get_path", lambda name: str(venv))

    def start(script, is_lockstep=True):
        monkeypatch.setattr(sys, "argv", [script])
        monkeypatch.setitem(sys.modules, "__main__", SimpleNamespace(main=is_lockstep and main))

    return SimpleNamespace(venv=venv, start=start)


@pytest.fixture
def windows(monkeypatch):
    """Return a function that simulates Windows, with these parent processes, nearest first."""

    def simulate(*names):
        parents = [SimpleNamespace(name=lambda name=name: name) for name in names]
        monkeypatch.setattr("psutil.Process.parents", lambda process: parents)
        system = SimpleNamespace(platform="win32", executable=SPACED_PYTHON)
        monkeypatch.setattr("lockstep.core.shell.sys", system)

    return simulate


@pytest.mark.parametrize(
    ("script", "is_lockstep", "expected"),
    [
        ("run.py", True, "python run.py"),
        (".venv/bin/lockstep", True, "lockstep"),
        ("ipykernel_launcher.py", False, "lockstep"),
        ("run.py", False, "lockstep"),  # a user's script that calls lockstep.run
    ],
)
def test_the_bare_name_is_used_only_if_the_path_leads_to_it(
    script, is_lockstep, expected, project, monkeypatch
):
    project.start(script, is_lockstep)
    assert program("ui") == f".venv/bin/{expected} ui"
    monkeypatch.setenv("PATH", str(project.venv))
    assert program("ui") == f"{expected} ui"


def test_an_environment_elsewhere_is_named_in_full(project, monkeypatch):
    project.start("ipykernel_launcher.py", is_lockstep=False)
    for folder in (ROOT, project.venv):  # in the latter, a shell would not find a bare name
        monkeypatch.chdir(folder)
        assert program() == str(project.venv / "lockstep")


def test_without_the_installed_script(project, monkeypatch):
    project.start("ipykernel_launcher.py", is_lockstep=False)
    (project.venv / "lockstep").unlink()
    assert program() == shell_command(".venv/bin/python", str(ROOT / "run.py"))
    monkeypatch.setattr("lockstep.app.program.CHECKOUT_SCRIPT", project.venv / "run.py")
    assert program() == f".venv/bin/python -m {MAIN_MODULE}"


@pytest.mark.slow
def test_the_main_module_runs():
    command = [sys.executable, "-m", MAIN_MODULE, "--help"]
    assert b"usage:" in subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout


@pytest.mark.slow
def test_a_posix_shell_reads_the_arguments_back():
    words = ["model.hidden=[64,32]", "it's a.csv", "~impl.keras", "$HOME", "a\\b", "", "range(0,2)"]
    line = shell_command("printf", "%s\\n", *words)
    assert "'model.hidden=[64,32]'" in line  # zsh would glob it
    assert subprocess.check_output(line, shell=True, text=True).splitlines() == words


@pytest.mark.parametrize(
    ("parents", "expected"),
    [
        (["python.exe", "cmd.exe", "pwsh.exe"], f'"{SPACED_PYTHON}"'),
        (["lockstep.exe", "powershell.exe"], f'& "{SPACED_PYTHON}"'),
        (["PWSH.EXE", "cmd.exe"], f'& "{SPACED_PYTHON}"'),
        (["bash.exe"], f"'{SPACED_PYTHON}'"),
        (["jupyter-lab.exe"], f'"{SPACED_PYTHON}"'),
    ],
)
def test_a_program_with_a_space_on_windows(parents, expected, windows, monkeypatch):
    windows(*parents)
    monkeypatch.setenv("PATH", "")
    assert install_command("torch") == f"{expected} -m pip install torch"


@pytest.mark.parametrize(
    ("word", "in_cmd", "in_powershell"),
    [
        (r"dataset.path=C:\data\größe.csv", None, None),
        ("model.hidden=[64,32]", '"model.hidden=[64,32]"', '"model.hidden=[64,32]"'),
        ("seed=0,1", '"seed=0,1"', '"seed=0,1"'),
        ("dataset.target='a&b'", "\"dataset.target='a&b'\"", "\"dataset.target='a&b'\""),
        ("my results\\", '"my results\\\\"', '"my results\\"'),
        ('5" disk', '"5"" disk"', '"5"" disk"'),
        ("price$", '"price$"', '"price`$"'),
        ("", '""', '""'),
    ],
)
def test_arguments_on_windows(word, in_cmd, in_powershell, windows):
    python = r".venv\Scripts\python.exe"
    for name, quoted in (("cmd.exe", in_cmd), ("pwsh.exe", in_powershell)):
        windows(name)
        assert shell_command(python, word) == f"{python} {quoted or word}"


def test_an_environment_without_pip_is_installed_into_with_uv(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    assert install_command("torch") == f"{sys.executable} -m pip install torch"
    (project.venv / "uv").touch(0o755)
    monkeypatch.setenv("PATH", str(project.venv))
    assert install_command("torch") == f"uv pip install --python {sys.executable} torch"


@pytest.mark.parametrize("results", ["my results"], indirect=True)
@pytest.mark.usefixtures("no_drawing")
def test_the_printed_and_the_stored_commands_are_quoted(command, results, windows, monkeypatch):
    monkeypatch.chdir(results.parent)
    windows("cmd.exe")
    command("impl=scratch train.epochs=1 model.hidden=[4,4]")
    assert (
        f'To write an HTML report: {program()} report --results "my results"\n' in command.printed
    )
    assert command.ending.record.line.endswith(' train.epochs=1 "model.hidden=[4,4]"')

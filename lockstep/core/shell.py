"""Writing commands that the user can copy into their shell."""

import re
import shlex
import shutil
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

WINDOWS_SHELLS = {"cmd": "cmd", "powershell": "powershell", "pwsh": "powershell", "bash": "posix"}
PLAIN_ON_WINDOWS = re.compile(r"[\w+=:./\\~-]+")


def shell_command(program: str, *arguments: str) -> str:
    """Return a command line, quoted for the shell that started this process."""
    shell = _current_shell()
    if shell == "posix":
        return shlex.join([program, *arguments])
    line = " ".join(_quote_on_windows(word, shell) for word in (program, *arguments))
    # PowerShell would take a quoted program for a string, and cmd refuses the operator.
    return f"& {line}" if shell == "powershell" and line.startswith('"') else line


def install_command(*packages: str) -> str:
    """Return the command that installs the packages for the Python that is running."""
    if find_spec("pip") is None and shutil.which("uv"):  # uv's environments have no pip
        return shell_command("uv", "pip", "install", "--python", sys.executable, *packages)
    return shell_command(sys.executable, "-m", "pip", "install", *packages)


def _current_shell() -> str:
    """Return "posix", "powershell" or "cmd", which is also what notebooks use on Windows."""
    if sys.platform != "win32":
        return "posix"
    import psutil

    with suppress(psutil.Error):
        for parent in psutil.Process().parents():
            if shell := WINDOWS_SHELLS.get(Path(parent.name()).stem.lower()):
                return shell
    return "cmd"


def _quote_on_windows(word: str, shell: str) -> str:
    if PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    if shell == "powershell":
        word = re.sub(r"[`$]", r"`\g<0>", word)
    else:  # backslashes are escapes only in front of a quote
        word = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word)
    return '"' + word.replace('"', '""') + '"'

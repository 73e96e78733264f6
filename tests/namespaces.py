"""A network or a set of mounts of a test's own, which ends with it."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest


class Namespace:
    def __init__(self, kind, pid):
        self.prefix = ["nsenter", "--target", str(pid), kind]
        self.root = Path(f"/proc/{pid}/root")

    def run(self, *command, **options):
        subprocess.run([*self.prefix, *map(str, command)], check=True, **options)


@contextmanager
def namespace(kind):
    if not (shutil.which("unshare") and os.geteuid() == 0):
        pytest.skip("needs Linux and root, to make a namespace")
    # The shell speaks once it is inside, and ends when its input closes.
    command = ["unshare", kind, "sh", "-c", "echo inside; read _"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"inside\n"
        yield Namespace(kind, holder.pid)

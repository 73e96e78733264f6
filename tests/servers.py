"""MLflow's own server, on a free port of this machine."""

import os
import socket
import subprocess
import sys
from pathlib import Path

from support import wait_for


class Server:
    """Runs `mlflow ARGUMENTS` in a folder. It keeps its port if it is started again."""

    def __init__(self, folder, arguments):
        self.folder, self.arguments, self.process = folder, arguments, None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def start(self):
        arguments = f"{self.arguments} --workers 1 --host 127.0.0.1 --port {self.port}"
        self.process = subprocess.Popen(
            [sys.executable, "-m", "mlflow", *arguments.split()],
            cwd=self.folder,
            env=os.environ | {"PATH": str(Path(sys.executable).parent)},  # it has no Docker
            start_new_session=True,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        wait_for(self._listens, seconds=100)

    def stop(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, 9)
            self.process.wait()
            wait_for(lambda: not self._listens(), seconds=10)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

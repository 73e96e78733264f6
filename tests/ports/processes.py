"""Processes that serve many checks, which spares loading a framework for each."""

from lockstep.check.check import Options, check_in
from lockstep.check.ports.batches import InputOptions
from lockstep.check.process.client import UserProcess


class Processes:
    def __init__(self):
        self.running = {}

    def for_files(self, files):
        """Return a different process for each file, and one that has its framework loaded."""
        kinds = [framework_of(file) for file in files]
        keys = [(kind, kinds[:at].count(kind)) for at, kind in enumerate(kinds)]
        for key in keys:
            if key not in self.running:
                self.running[key] = UserProcess(seconds=30)
        return [self.running[key] for key in keys]

    def check(self, *files, steps=40, weights=False, **inputs):
        options = Options(InputOptions(**inputs), steps, weights)
        try:
            return check_in(self.for_files(files), list(files), options)
        except Exception:
            if len(files) > 1:  # The other process may be in the middle of a call.
                self.close()
            raise

    def close(self):
        while self.running:
            self.running.popitem()[1].close()


def framework_of(file):
    text = file.read_text() if file.suffix == ".py" and file.is_file() else ""
    if file.suffix == ".keras" or "import keras" in text:
        return "keras"
    return "flax" if "from flax" in text else "other"

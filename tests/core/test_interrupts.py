"""A request to stop is never lost."""

import subprocess
import sys

import pytest
from support import ROOT

IN_A_FINALIZER = """
import signal, time
from lockstep.core.interrupts import terminate_as_interrupt

class Garbage:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

try:
    with terminate_as_interrupt():
        Garbage()
        for _ in range(500):
            time.sleep(0.01)
except KeyboardInterrupt:
    print("stopped")
"""


@pytest.mark.slow
def test_an_interrupt_that_lands_in_a_finalizer_still_stops_the_command():
    done = subprocess.run([sys.executable, "-c", IN_A_FINALIZER], cwd=ROOT, capture_output=True)
    assert (done.stdout.strip(), done.stderr) == (b"stopped", b"")

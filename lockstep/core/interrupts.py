"""Stopping cleanly, however the request arrives."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Timer, current_thread, main_thread
from types import FrameType

SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C, so that the same clean-up runs, and let neither get lost.

    Python drops an exception that is raised inside a finalizer, so an interrupt that lands in one
    is sent again a moment later.
    """
    report = sys.unraisablehook

    def send_again(unraisable: "sys.UnraisableHookArgs") -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
        else:
            report(unraisable)

    sys.unraisablehook = send_again
    try:
        with _handled_by(signal.default_int_handler):
            yield
    finally:
        sys.unraisablehook = report


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C and SIGTERM until a short piece of work is whole. A second one gets
    through, in case the work is stuck."""
    received: list[int] = []

    def hold(number: int, _: FrameType | None) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    with _handled_by(hold):
        yield
    if received:
        raise KeyboardInterrupt


@contextmanager
def _handled_by(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    numbers = SIGNALS if current_thread() is main_thread() else ()  # no other thread gets them
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)

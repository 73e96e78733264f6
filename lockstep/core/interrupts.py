"""Stopping cleanly on Ctrl-C or SIGTERM."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Timer, current_thread, main_thread
from types import FrameType


@contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C, so that the same clean-up runs, and make sure that neither is lost.

    Python drops an exception that is raised inside a finalizer, so an interrupt that lands in one
    is sent again a moment later.
    """
    previous_hook = sys.unraisablehook

    def send_again(unraisable: "sys.UnraisableHookArgs") -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
        else:
            previous_hook(unraisable)

    sys.unraisablehook = send_again
    try:
        with _handled_by(signal.default_int_handler):
            yield
    finally:
        sys.unraisablehook = previous_hook


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Defer Ctrl-C or SIGTERM until the block ends. A second one stops it, in case it hangs."""
    received: list[int] = []

    def defer(number: int, _: FrameType | None) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    with _handled_by(defer):
        yield
    if received:
        raise KeyboardInterrupt


@contextmanager
def _handled_by(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """Handle Ctrl-C and SIGTERM with `handler` in the block. Only the main thread gets signals."""
    numbers = (signal.SIGINT, signal.SIGTERM) if current_thread() is main_thread() else ()
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous_handler in previous.items():
            signal.signal(number, previous_handler)

"""A worker process. It answers pickled requests from its parent until its input closes."""

import os
import pickle
import signal
import sys
import traceback
from queue import SimpleQueue
from threading import Thread
from typing import Any, BinaryIO

from lockstep.training.workers.service import WorkerService


def serve(log: str) -> None:
    """Answer each (method, arguments) request with any progress, then a result or an error."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Windows, Ctrl-C comes here too
    requests, replies = _redirect_streams(log)

    def reply(kind: str, value: Any) -> None:
        replies.write(pickle.dumps((kind, value), pickle.HIGHEST_PROTOCOL))
        replies.flush()

    service = WorkerService(progress=lambda fraction: reply("progress", fraction))
    queue: SimpleQueue[tuple[str, tuple[Any, ...]]] = SimpleQueue()
    Thread(target=_read_requests, args=(requests, queue), daemon=True).start()

    def answer(method: str, arguments: tuple[Any, ...]) -> None:
        try:
            reply("result", getattr(service, method)(*arguments))
        except Exception as error:
            traceback.print_exc()
            reply("error", f"{type(error).__name__}: {error}")

    while True:
        answer(*queue.get())  # a function call, so each request's data is freed before the next


def _redirect_streams(log: str) -> tuple[BinaryIO, BinaryIO]:
    """Return the original stdin and stdout, which are reserved for talking to the parent. From now
    on, print() goes to the terminal and stderr, such as start-up warnings, goes to the log."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666), 2)
    return requests, replies


def _read_requests(requests: BinaryIO, queue: SimpleQueue[Any]) -> None:
    """Queue the requests. Exit when the parent is gone, even in the middle of training."""
    try:
        while True:
            queue.put(pickle.load(requests))
    finally:
        os._exit(0)


if __name__ == "__main__":
    serve(log=sys.argv[1])

"""A worker process. It answers pickled requests from its parent until its input closes."""

import os
import pickle
import signal
import sys
import traceback
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any, BinaryIO

from lockstep.core.child_process import take_over_streams
from lockstep.core.jax_import import JaxImport
from lockstep.training.progress import TrainingUpdate
from lockstep.training.workers.service import WorkerService


def serve(log: str) -> None:
    """Answer each request with any progress updates, and then with a result or an error."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Windows, Ctrl-C comes here too
    requests, replies = take_over_streams()
    # print() now goes to the terminal, and stderr, such as start-up warnings, goes to the log.
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666), 2)
    queue: SimpleQueue[tuple[str, tuple[Any, ...], Path]] = SimpleQueue()
    Thread(target=_read_requests, args=(requests, queue), daemon=True).start()

    def reply(kind: str, value: Any) -> None:
        # The arrays go to the pipe one by one, without a copy. The rest is pickled first, so that
        # a value that can't be pickled leaves no half of a reply behind.
        arrays: list[pickle.PickleBuffer] = []
        content = pickle.dumps(
            (kind, value), pickle.HIGHEST_PROTOCOL, buffer_callback=arrays.append
        )
        pickle.dump((content, arrays), replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()

    def send_update(update: TrainingUpdate) -> None:
        reply("progress", update)
        queue.get()  # wait, so that whatever the parent does with it stays out of the timings

    sys.meta_path.insert(0, JaxImport())
    service = WorkerService(send_update)

    def answer(method: str, arguments: tuple[Any, ...], folder: Path) -> None:
        try:
            os.chdir(folder)
            reply("result", getattr(service, method)(*arguments))
        except Exception as error:
            traceback.print_exc()
            reply("error", f"{type(error).__name__}: {error}")

    while True:
        answer(*queue.get())  # a function call, so each request's data is freed before the next


def _read_requests(requests: BinaryIO, queue: SimpleQueue[Any]) -> None:
    """Queue the requests. Exit when the parent is gone, even in the middle of training."""
    try:
        while True:
            queue.put(pickle.load(requests))
    finally:
        os._exit(0)


if __name__ == "__main__":
    serve(log=sys.argv[1])

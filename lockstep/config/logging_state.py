"""Undoing what Hydra's logging settings do to the loggers of the program that called Lockstep."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def restore_logging() -> Iterator[None]:
    """Give every existing logger its handlers and its level back when the block ends."""
    named = list(logging.root.manager.loggerDict.values())
    loggers = [logging.root, *(each for each in named if isinstance(each, logging.Logger))]
    saved = [
        (each, [*each.handlers], each.level, each.propagate, each.disabled) for each in loggers
    ]
    # `dictConfig` closes every handler in this list, and a closed file may not be written again.
    open_handlers = vars(logging)["_handlerList"]
    hidden, open_handlers[:] = open_handlers[:], []
    try:
        yield
    finally:
        open_handlers[:0] = [reference for reference in hidden if reference()]
        for handler in {*logging.root.handlers} - {*saved[0][1]}:
            handler.close()
        for logger, handlers, level, propagate, disabled in saved:
            logger.handlers[:], logger.propagate, logger.disabled = handlers, propagate, disabled
            if logger.level != level:
                logger.setLevel(level)

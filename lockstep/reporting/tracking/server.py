"""Serving MLflow's UI from this process, to this machine only."""

import logging
import os
import socket
import warnings
from contextlib import suppress

import uvicorn

from lockstep.errors import BadInput
from lockstep.reporting.tracking.store import Store

HOST = "127.0.0.1"
DEFAULT_PORT = 5000


def listen(port: int | None) -> socket.socket:
    """Listen on the port. With None, use MLflow's default port if it is free, or else any port."""
    if port is None:
        with suppress(OSError):
            return socket.create_server((HOST, DEFAULT_PORT))
    try:
        return socket.create_server((HOST, port or 0))
    except (OSError, OverflowError) as error:
        raise BadInput(f"Can't serve on port {port}: {error}. Choose another --port.") from None


def serve(store: Store, listener: socket.socket) -> None:
    """Serve the application behind `mlflow server` until interrupted, with no extra processes."""
    with warnings.catch_warnings(action="ignore"):  # about MLflow's own use of its libraries
        from mlflow.server import constants
        from mlflow.server.asgi import app

    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = store.uri
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = store.artifacts.as_uri()
    # The UI first asks for a cloud link to each artifact, and MLflow logs the refusal as an error.
    logger = logging.getLogger("mlflow.server.handlers")
    logger.addFilter(lambda record: "Presigned download" not in record.getMessage())
    # Skip the start-up hook, which cleans up after MLflow's chat assistant and calls Docker.
    config = uvicorn.Config(app, lifespan="off", log_level="error", timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([listener])

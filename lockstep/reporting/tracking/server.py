"""MLflow's UI, served from this process, on loopback."""

import logging
import os
import socket
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn

from lockstep.errors import BadInput
from lockstep.reporting.tracking.store import Store

HOST = "127.0.0.1"
DEFAULT_PORT = 5000

# On a first visit MLflow opens its chat assistant over the scores, unless the browser holds this.
ASSISTANT_SEEN = (
    b"<script>localStorage.setItem('mlflow.assistant.fab.autoOpenedOnFirstLoad_v1','true')</script>"
)


def listen(port: int | None) -> socket.socket:
    """On the port given, or else on MLflow's usual one if it is free, or else on any."""
    if port is None:
        with suppress(OSError):
            return socket.create_server((HOST, DEFAULT_PORT))
    try:
        return socket.create_server((HOST, port or 0))
    except (OSError, OverflowError) as error:
        raise BadInput(f"Can't serve on port {port}: {error}. Choose another --port.") from None


def serve(store: Store, listener: socket.socket) -> None:
    """Until interrupted. `mlflow server` would start the same application in more processes."""
    config = uvicorn.Config(
        _application(store),
        log_level="error",
        timeout_graceful_shutdown=2,
        lifespan="off",  # the start-up hook only tidies up after the assistant, and calls on Docker
    )
    uvicorn.Server(config).run([listener])


def _application(store: Store) -> Any:
    with warnings.catch_warnings(action="ignore"):  # about MLflow's own use of its libraries
        from mlflow.server import app, constants
        from mlflow.server.fastapi_app import create_fastapi_app

    # The UI asks for a cloud link to every artifact first, and the refusal is logged as an error.
    handlers = logging.getLogger("mlflow.server.handlers")
    handlers.addFilter(lambda record: "Presigned download" not in record.getMessage())
    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = store.uri
    os.environ[constants.REGISTRY_STORE_URI_ENV_VAR] = store.uri
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = store.artifacts.as_uri()
    index = Path(str(app.static_folder), "index.html").read_bytes()
    page = index.replace(b"<head>", b"<head>" + ASSISTANT_SEEN, 1)
    app.view_functions["serve"] = lambda: page
    return create_fastapi_app(app)

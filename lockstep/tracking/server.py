"""MLflow's UI, served from this process, on loopback."""

import os
import socket
from contextlib import suppress

import uvicorn
from mlflow.server import constants

from lockstep.errors import BadInput
from lockstep.tracking.store import Store

HOST = "127.0.0.1"
USUAL_PORT = 5000


def listen(port: int | None) -> socket.socket:
    """On the port given, or else on MLflow's usual one if it is free, or else on any."""
    if port is None:
        with suppress(OSError):
            return socket.create_server((HOST, USUAL_PORT))
    try:
        return socket.create_server((HOST, port or 0))
    except (OSError, OverflowError) as error:
        raise BadInput(f"Can't serve on port {port}: {error}. Choose another --port.") from None


def serve(store: Store, listener: socket.socket) -> None:
    """Until interrupted. `mlflow server` would start the same application in more processes."""
    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = store.uri
    os.environ[constants.REGISTRY_STORE_URI_ENV_VAR] = store.uri
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = store.artifacts.as_uri()
    config = uvicorn.Config(
        "mlflow.server.fastapi_app:app",
        log_level="error",
        timeout_graceful_shutdown=2,
        lifespan="off",  # the start-up hook only serves MLflow's assistant, and calls on Docker
    )
    uvicorn.Server(config).run([listener])

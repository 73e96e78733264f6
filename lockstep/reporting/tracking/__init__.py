"""Logging to MLflow, and serving its UI. No other package imports MLflow.

Importing this package changes MLflow's settings, so training reaches it only through `tracker.py`.
"""

import os

# MLflow reads these on import. They stop it from contacting anything but the store.
os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    MLFLOW_ENABLE_AI_GATEWAY="false",
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
    MLFLOW_DISABLE_AGENT_HINT="true",
)
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
# By default a server that is down blocks each request for minutes. Fail fast and log later instead.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")

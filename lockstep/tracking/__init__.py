"""MLflow: the store, what is logged to it, and its pages. No other package imports it."""

import os

# MLflow reads these as it is imported. With them, it contacts nothing but the store.
os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    MLFLOW_ENABLE_AI_GATEWAY="false",
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
    MLFLOW_DISABLE_AGENT_HINT="true",
)
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")

"""MLflow: the store, what is logged to it, and its pages. No other package imports it."""

import logging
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
# By default a lost server holds up each request for minutes. Here, what it misses is logged later.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
# It prints the traceback of each database error, which it then raises.
logging.getLogger("mlflow.store.db.utils").addFilter(lambda record: not record.exc_info)

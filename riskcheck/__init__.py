"""A robustness gate for tabular models."""

import os

# Set before the libraries load: nothing but the tracking server may touch the network.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "1")
os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")

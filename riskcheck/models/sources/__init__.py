"""Where models come from: files, factories and MLflow."""

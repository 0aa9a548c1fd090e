"""`riskcheck upload`: log a result folder that the tracking store missed."""

from pathlib import Path

from riskcheck import pipeline


def upload(folder: Path, tracking_uri: str | None, tag_version: bool) -> int:
    result = pipeline.upload(folder, tracking_uri, tag_version)
    print(f"Logged as MLflow run {result.run_id}; its verdict is {result.verdict}.")
    return 0

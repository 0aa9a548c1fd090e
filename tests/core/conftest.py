import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from urllib.request import urlopen

import pytest


@pytest.fixture
def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def serve(free_port):
    """Runs a Python module that serves MLflow on loopback, and yields its address and a way to kill it."""

    @contextmanager
    def serving(*arguments):
        command = [sys.executable, "-m", *arguments, "--port", str(free_port)]
        environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        server = subprocess.Popen(command, env=environment, start_new_session=True)

        def kill():
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()

        try:
            for _ in range(600):
                with suppress(OSError), urlopen(f"http://127.0.0.1:{free_port}/health", timeout=5):
                    break
                assert server.poll() is None
                time.sleep(0.2)
            yield f"http://127.0.0.1:{free_port}", kill
        finally:
            kill()

    return serving

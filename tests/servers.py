"""Real servers whose backbone a test can hold up or break, and callers that misbehave."""

import http.client
import json
import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx2
from prometheus_client.parser import text_string_to_metric_families

from tests.helpers import eventually, serving

# While `hold` exists, each run waits for a file of its own in `passes`. `fault` fails it.
CONTROLLED = """
import gc, sys, time
from pathlib import Path
from oodgate.cli import main
from oodgate.runtime.openvino_runtime import OpenVinoRuntime

folder, real = Path(sys.argv.pop(1)), OpenVinoRuntime.run

def passed():
    for ticket in (folder / "passes").iterdir():
        try:
            return ticket.unlink() or True
        except FileNotFoundError:
            pass

def run(self, pixels):
    while (folder / "hold").exists() and not passed():
        (folder / "held").touch()
        time.sleep(0.005)
    if (folder / "fault").exists():
        raise RuntimeError("the device fell off the bus")
    return real(self, pixels)

OpenVinoRuntime.run = run
# Uploads must be freed at once, not at the next collection.
gc.disable()
main()
"""


def variables(**settings):
    return os.environ | {f"OODGATE_{name.upper()}": str(value) for name, value in settings.items()}


@contextmanager
def controlled(gate_file, folder, warm=True, **settings):
    (folder / "passes").mkdir()
    command = [sys.executable, "-c", CONTROLLED, str(folder)]
    env = variables(device="cpu", **settings)
    with serving(gate_file, command=command, env=env, warm=warm) as client:
        client.folder = folder
        try:
            yield client
        finally:
            (folder / "hold").unlink(missing_ok=True)


@contextmanager
def plain_uvicorn(folder, *arguments, env=None):
    """Run the `uvicorn` command in a folder, on a free loopback port, and yield its client."""
    command, log = [sys.executable, "-m", "uvicorn", *arguments, "--port", "0"], folder / "log"
    pattern = r"running on (http://\S+)"
    with (
        log.open("w") as file,
        subprocess.Popen(command, cwd=folder, env=env, stdout=file, stderr=file) as process,
    ):
        try:
            eventually(lambda: re.search(pattern, log.read_text()) or process.poll() is not None)
            address = re.search(pattern, log.read_text())
            assert address, log.read_text()
            with httpx2.Client(base_url=address[1], timeout=60, trust_env=False) as client:
                yield client
        finally:
            process.terminate()
    assert "Traceback" not in log.read_text()


@contextmanager
def switched_on(file):
    file.touch()
    try:
        yield
    finally:
        file.unlink()


def samples(client, name, **labels):
    families = text_string_to_metric_families(client.get("metrics").text)
    return [
        sample
        for family in families
        for sample in family.samples
        if sample.name == f"oodgate_{name}" and labels.items() <= sample.labels.items()
    ]


def metric(client, name, **labels):
    return sum(sample.value for sample in samples(client, name, **labels))


def wait_for_queue(client, images):
    eventually(lambda: metric(client, "queue_images") == images)


def log_entries(client, **fields):
    entries = map(json.loads, list(client.log))
    return [entry for entry in entries if fields.items() <= entry.items()]


def connect(client):
    return socket.create_connection((client.base_url.host, client.base_url.port), timeout=60)


def start_post(client, body, path="/classify", length=None, headers=""):
    """An open connection, which has sent less than it promised if `length` is given."""
    connection = connect(client)
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\n{headers}"
    connection.sendall(f"{head}Content-Length: {length or len(body)}\r\n\r\n".encode() + body)
    return connection


def read_answer(connection):
    with connection, http.client.HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read())

"""The shipped nginx configuration in front of two real replicas."""

import asyncio
import json
import re

import pytest

from benchmarks.drills.client import HOST, ask, get, post
from benchmarks.drills.stack import Gateway, memory_folder, running
from benchmarks.server import free_port
from oodgate.service.admission import LEAST_QUEUE_REQUESTS
from tests.deploy.programs import needs
from tests.helpers import eventually, files_in

pytestmark = needs("nginx")


@pytest.fixture(scope="module")
def runner():
    with asyncio.Runner() as runner:
        yield runner


@pytest.fixture(scope="module")
def stack(runner, gate_file):
    context = running(gate_file, OODGATE_DRAIN_SECONDS="0")
    yield runner.run(context.__aenter__())
    runner.run(context.__aexit__(None, None, None))


@pytest.fixture
def send(runner, stack):
    return lambda request: runner.run(ask(stack.gateway.port, request))


@pytest.fixture
def image(fresh):
    return files_in(fresh)[0].read_bytes()


def test_an_upload_past_the_buffer_gets_the_gates_verdict(send, image, gate):
    answer = send(post(image + bytes(2**21)))
    assert json.loads(answer.body)["score"] == pytest.approx(gate.classify(image).score, rel=1e-3)


@pytest.mark.parametrize(
    ("request_", "status", "phrase"),
    [
        (get("/metrics"), 404, "each replica"),
        (get("/prefix/%6detrics?x"), 404, "each replica"),
        (get("/" + "x" * 9000), 414, "too long"),
        (post(b"", length=2**30), 413, "100 MiB"),
        (b"TRACE / HTTP/1.1\r\nHost: x\r\n\r\n", 405, "method"),
        (b"GET / HTTP/1.1\r\n\r\n", 400, "headers"),
        (post(b"words"), 415, "image"),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_errors_have_the_services_form(send, request_, status, phrase):
    answer = send(request_)
    assert answer.status == status
    assert b"content-type: application/json" in answer.head
    assert phrase in json.loads(answer.body)["error"]


def test_one_request_id_reaches_the_caller_and_the_replicas_log(stack, send):
    request_id = re.search(rb"x-request-id: (\w+)", send(get("/gate")).head)[1].decode()
    for servers in ([stack.gateway], stack.replicas):
        eventually(lambda servers=servers: any(request_id in s.log.read_text() for s in servers))


def test_a_stopped_replica_fails_no_request(runner, stack, send, image):
    runner.run(stack.replicas[0].stop())
    assert [send(post(image)).status for _ in range(4)] == [200] * 4


def test_past_the_limit_images_are_refused_and_probes_are_not(runner):
    """The replica is a stand-in that holds every image, which a real one cannot be made to do."""
    held = asyncio.Queue()

    async def replica(reader, writer):
        if (await reader.readuntil(b"\r\n\r\n")).startswith(b"POST"):
            released = asyncio.Event()
            held.put_nowait(released)
            await released.wait()
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
        writer.close()

    async def statuses(folder):
        async with (
            asyncio.timeout(120),
            await asyncio.start_server(replica, HOST, port := free_port(), backlog=256),
            Gateway([port], folder) as gateway,
        ):
            count = LEAST_QUEUE_REQUESTS
            waiting = asyncio.gather(*(ask(gateway.port, post(b"")) for _ in range(count)))
            releases = [await held.get() for _ in range(count)]
            meanwhile = [await ask(gateway.port, each) for each in (post(b""), get("/health"))]
            for release in releases:
                release.set()
            return [answer.status for answer in meanwhile + await waiting]

    with memory_folder() as folder:
        assert runner.run(statuses(folder)) == [503, 200] + [200] * LEAST_QUEUE_REQUESTS


def test_without_replicas_callers_are_told_to_retry(runner):
    async def answer(folder):
        async with Gateway([free_port()], folder) as gateway:
            return await ask(gateway.port, post(b"image"))

    with memory_folder() as folder:
        status, head, body = runner.run(answer(folder))
    assert (status, b"retry-after: 1" in head) == (503, True)
    assert "try again" in json.loads(body)["error"]

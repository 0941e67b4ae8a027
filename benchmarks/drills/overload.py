"""Ten times the load that the replicas can sustain, sent whether or not answers come."""

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Iterator

from benchmarks.drills.client import Client, ask, for_each, get, post
from benchmarks.drills.plan import Finding, Plan, tally
from benchmarks.drills.stack import Stack, running

FACTOR = 10
CALLERS = 16
TICK_SECONDS = 0.01
WATCH_SECONDS = 0.5


async def sustained_rate(client: Client, requests: Iterator[bytes], seconds: float) -> float:
    """Answers a second to callers that each wait for theirs, which keeps every core busy."""
    started, statuses = time.monotonic(), []

    async def send(request: bytes) -> None:
        statuses.append((await client.send(request)).status)

    in_time = itertools.takewhile(lambda _: time.monotonic() < started + seconds, requests)
    await for_each(in_time, send, CALLERS)
    return statuses.count(200) / (time.monotonic() - started)


async def flood(
    client: Client, requests: Iterator[bytes], rate: float, seconds: float
) -> tuple[Counter[str], int]:
    """The outcomes of all requests, and how many were served before the time was up."""
    outcomes: Counter[str] = Counter()

    async def send(request: bytes) -> None:
        status, head, _ = await client.send(request)
        bare = status == 503 and b"retry-after:" not in head
        outcomes["503 without Retry-After" if bare else str(status or "no answer")] += 1

    started, sent = time.monotonic(), 0
    async with asyncio.TaskGroup() as tasks:
        while (elapsed := time.monotonic() - started) < seconds:
            while sent < elapsed * rate:
                tasks.create_task(send(next(requests)))
                sent += 1
            await asyncio.sleep(TICK_SECONDS)
        served = outcomes["200"]
    return outcomes, served


async def watch(stack: Stack, seconds: float) -> tuple[list[float], list[float]]:
    """Samples of the memory in MB, and of the milliseconds that probes take."""
    memory, delays = [], []
    probes = itertools.cycle(
        [("/health", stack.gateway), *itertools.product(("/health", "/metrics"), stack.replicas)]
    )
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        await asyncio.sleep(WATCH_SECONDS)
        path, server = next(probes)
        asked = time.monotonic()
        answered = (await ask(server.port, get(path))).status == 200
        delays.append(1000 * (time.monotonic() - asked) if answered else float("inf"))
        memory.append(stack.megabytes())
    return memory, delays


async def run(plan: Plan) -> list[Finding]:
    requests = itertools.cycle([post(image) for image in plan.known])
    async with running(plan.gate) as stack:
        with Client(stack.gateway.port) as client:
            await sustained_rate(client, requests, plan.seconds / 20)
            peak = await sustained_rate(client, requests, plan.seconds / 3)
            before = stack.megabytes()
            (outcomes, served), (memory, delays) = await asyncio.gather(
                flood(client, requests, FACTOR * peak, plan.seconds), watch(stack, plan.seconds)
            )
    offered, rate = outcomes.total() / plan.seconds, served / plan.seconds
    early, late = max(memory[: len(memory) // 2]), max(memory[len(memory) // 2 :])
    return [
        Finding(
            f"Load for {plan.seconds:g} s",
            f"{FACTOR} times the peak",
            f"{offered:.0f}/s against {peak:.1f}/s",
            offered >= 0.98 * FACTOR * peak > 0,
        ),
        Finding("Answers", "only 200 and 503", tally(outcomes), set(outcomes) <= {"200", "503"}),
        Finding(
            "Throughput",
            "90% of the peak or more",
            f"{rate:.1f}/s, {rate / peak:.0%}",
            rate >= 0.9 * peak,
        ),
        Finding(
            "Memory before, and the most in each half",
            "under 5% more in the second",
            f"{before:.0f}, {early:.0f} and {late:.0f} MB",
            late < 1.05 * early,
        ),
        Finding(
            "Slowest `/health` or `/metrics`",
            "under 100 ms",
            f"{max(delays):.0f} ms",
            max(delays) < 100,
        ),
    ]

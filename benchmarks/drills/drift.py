"""Streams of images, whose scraped metrics promtool replays through the shipped rules.

Each round of images counts as a minute, so the rules run unchanged and nobody waits for them.
"""

import itertools
import json
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

from benchmarks.drills.client import Client, for_each, post
from benchmarks.drills.plan import Finding, Plan
from benchmarks.drills.stack import DEPLOY, Scrape, Stack, running, scrape

IMAGES_A_MINUTE = 25
STEADY_MINUTES = 30
SHIFTED_MINUTES = 12
CALLERS = 8
FIRING = 'ALERTS{alertname="OodgateRejectRateDrift", alertstate="firing"}'
# The rule's minimum count: below it, silence would show nothing.
ARMED = 'job:oodgate_decisions:increase{window="15m"} >= 200'


async def stream(stack: Stack, images: Iterator[bytes], minutes: int) -> tuple[list[Scrape], float]:
    """A scrape after each minute, and the share of images that were rejected."""
    scrapes, decisions = [], []
    with Client(stack.gateway.port) as client:

        async def send(image: bytes) -> None:
            decisions.append(json.loads((await client.send(post(image))).body)["decision"])

        for _ in range(minutes):
            await for_each(itertools.islice(images, IMAGES_A_MINUTE), send, CALLERS)
            scrapes.append(await scrape(stack))
    return scrapes, decisions.count("reject") / len(decisions)


def holds(scrapes: list[Scrape], expression: str, minutes: Iterable[int], *, found: bool) -> bool:
    """Whether `expression` finds something, or nothing, at each of `minutes`."""
    names = sorted({name for each in scrapes for name in each})
    test: dict[str, Any] = {
        "interval": "1m",
        "input_series": [
            {"series": name, "values": " ".join(str(each.get(name, "_")) for each in scrapes)}
            for name in names
            if "_bucket{" not in name
        ],
        "promql_expr_test": [
            {
                "expr": f"group({expression})",
                "eval_time": f"{minute}m",
                "exp_samples": [{"labels": "{}", "value": 1}] if found else [],
            }
            for minute in minutes
        ],
    }
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump({"rule_files": [str(DEPLOY / "prometheus/alerts.yml")], "tests": [test]}, file)
        file.flush()
        command = ["promtool", "test", "rules", file.name]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0


def quiet(measure: str, scrapes: list[Scrape], rejected: float) -> Finding:
    armed = holds(scrapes, ARMED, [len(scrapes) - 1], found=True)
    silent = holds(scrapes, FIRING, range(len(scrapes)), found=False)
    seen = "too few images" if not armed else "no alert" if silent else "alert"
    return Finding(measure, "no alert", f"{rejected:.1%} rejected, {seen}", armed and silent)


async def run(plan: Plan) -> list[Finding]:
    known, unknown = itertools.cycle(plan.known), itertools.cycle(plan.unknown)
    async with running(plan.gate) as stack:
        steady, steady_rate = await stream(stack, known, STEADY_MINUTES)
        shifted, shifted_rate = await stream(stack, unknown, SHIFTED_MINUTES)
    # 20% unknown images, and 5% of the other 80%.
    async with running(plan.gate, OODGATE_BASELINE_REJECT_RATE="0.24") as stack:
        images = map(next, itertools.cycle([known] * 4 + [unknown]))
        mixed, mixed_rate = await stream(stack, images, STEADY_MINUTES)

    def fires(after: int) -> bool:
        return holds(steady + shifted, FIRING, [STEADY_MINUTES - 1 + after], found=True)

    delay = next(filter(fires, range(1, SHIFTED_MINUTES + 1)), None)
    return [
        quiet(f"{STEADY_MINUTES} minutes of known images", steady, steady_rate),
        Finding(
            "Then unknown images",
            "alert",
            f"{shifted_rate:.1%} rejected, "
            + (f"alert after {delay} minutes" if delay else "none"),
            delay is not None,
        ),
        quiet("A steady 20% of unknown images, baseline 0.24", mixed, mixed_rate),
    ]

"""Each replica restarted in turn, then the gate file replaced again and again, under load."""

import asyncio
import itertools
import json
import math
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.drills.client import Answer, Client, ask, for_each, get, post
from benchmarks.drills.plan import Finding, Plan, tally
from benchmarks.drills.stack import Stack, running
from oodgate import Gate, Verdict
from oodgate.files import replacing

IMAGES_OF_EACH_KIND = 20
CALLERS = 8
SWAP_SECONDS = 60


def agrees(answer: dict[str, Any], expected: Verdict) -> bool:
    return (
        (answer["label"], answer["decision"]) == (expected.label, expected.decision)
        and math.isclose(answer["threshold"], expected.threshold, rel_tol=1e-6)
        and math.isclose(answer["score"], expected.score, rel_tol=1e-3)
    )


async def swap(stack: Stack, source: Path, name: str) -> bool:
    """Whether every replica took the gate up."""
    with replacing(stack.gate) as temporary:
        shutil.copy(source, temporary)
    try:
        async with asyncio.timeout(SWAP_SECONDS):
            for replica in stack.replicas:
                while name.encode() not in (await ask(replica.port, get("/gate"))).body:
                    await asyncio.sleep(0.2)
    except TimeoutError:
        return False
    return True


async def disturb(stack: Stack, gates: dict[str, Path], swaps: int) -> int:
    """The number of swaps that were taken up."""
    for replica in stack.replicas:
        await asyncio.sleep(1)
        await replica.stop()
        await replica.start()
    for done, name in zip(range(swaps), itertools.cycle(reversed(gates))):
        if not await swap(stack, gates[name], name):
            return done
    await asyncio.sleep(1)
    return swaps


async def run(plan: Plan) -> list[Finding]:
    images = plan.known[:IMAGES_OF_EACH_KIND] + plan.unknown[:IMAGES_OF_EACH_KIND]
    requests = [post(image) for image in images]
    answers: list[tuple[int, Answer]] = []
    with tempfile.TemporaryDirectory() as folder:
        # Other classes, so that an answer made of two gates' parts cannot pass.
        other = Path(folder, "other.safetensors")
        fit = [sys.executable, "-m", "oodgate", "fit", plan.unknown_folder, "-o", other]
        subprocess.run(fit, check=True, stdout=subprocess.DEVNULL)
        gates, expected = {}, {}
        for path in (plan.gate, other):
            verdicts = list(Gate.load(path).classify_many(images))
            gates[verdicts[0].gate], expected[verdicts[0].gate] = path, verdicts

        async with running(plan.gate) as stack:
            with Client(stack.gateway.port) as client:

                async def send(index: int) -> None:
                    answers.append((index, await client.send(requests[index])))

                disturbance = asyncio.create_task(disturb(stack, gates, plan.swaps))
                indices = itertools.cycle(range(len(images)))
                meanwhile = itertools.takewhile(lambda _: not disturbance.done(), indices)
                await for_each(meanwhile, send, CALLERS)
                swaps = await disturbance

    failed = Counter(answer.status or "no answer" for _, answer in answers if answer.status != 200)
    bodies = [(index, json.loads(answer.body)) for index, answer in answers if answer.status == 200]
    named = Counter(body["gate"] for _, body in bodies)
    right = sum(
        body["gate"] in expected and agrees(body, expected[body["gate"]][index])
        for index, body in bodies
    )
    return [
        Finding(
            "Gate swaps after restarting both", str(plan.swaps), str(swaps), swaps == plan.swaps
        ),
        Finding("Failed requests", "none", f"{tally(failed)} of {len(answers):,}", not failed),
        Finding(
            "Answers equal to the named gate's, run apart",
            "all, from two gates",
            " + ".join(f"{count:,}" for count in named.values())
            + f" answers, {len(bodies) - right} wrong",
            right == len(bodies) and len(named) == 2,
        ),
    ]

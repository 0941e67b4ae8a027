"""Good, bad and abandoned requests in a random order."""

import asyncio
import base64
import io
import json
import random
import statistics
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from PIL import Image

from benchmarks.drills.client import Answer, Client, for_each, post
from benchmarks.drills.plan import Finding, Plan, tally
from benchmarks.drills.stack import running, scrape
from benchmarks.load import FORM, form

CALLERS = 16
MEMORY_SAMPLES = 100
SETTLE_SECONDS = 2
JSON = "application/json"


class Kind(NamedTuple):
    request: Callable[[bytes], bytes]
    status: int | None  # None: the caller leaves without an answer.
    weight: int = 1


def kinds() -> dict[str, Kind]:
    Image.new("1", (20_000, 20_000)).save(huge := io.BytesIO(), "PNG")
    return {
        "raw": Kind(post, 200, 4),
        "form": Kind(lambda image: post(form(image), content_type=FORM), 200, 2),
        "base64": Kind(
            lambda image: post(b'{"image": "%s"}' % base64.b64encode(image), content_type=JSON), 200
        ),
        "batch with a bad image": Kind(
            lambda image: post(form(image, b"text"), "/classify/batch", FORM), 200
        ),
        "half an image": Kind(lambda image: post(image[: len(image) // 2]), 422),
        "no image": Kind(lambda _: post(b"plain text\n" * 50_000), 415),
        "empty": Kind(lambda _: post(b""), 400),
        "bad base64": Kind(lambda _: post(b'{"image": "?"}', content_type=JSON), 422),
        "bad JSON": Kind(lambda _: post(b'{"image": ', content_type=JSON), 422),
        "bad form": Kind(lambda image: post(image, content_type=FORM), 400),
        "bad tpr": Kind(lambda image: post(image, "/classify?tpr=2"), 422),
        "wrong path": Kind(lambda image: post(image, f"/{len(image)}"), 404),
        "too many pixels": Kind(lambda _: post(huge.getvalue()), 413),
        "too many bytes": Kind(lambda _: post(b"", length=2**30), 413),
        "left while sending": Kind(lambda image: post(image, length=2 * len(image)), None, 2),
        "left while waiting": Kind(post, None, 3),
        "left a batch": Kind(lambda image: post(form(*[image] * 4), "/classify/batch", FORM), None),
    }


def is_fitting(answer: Answer, status: int) -> bool:
    try:
        return answer.status == status and ("error" in json.loads(answer.body)) == (status != 200)
    except ValueError:
        return False


async def run(plan: Plan) -> list[Finding]:
    chance, table = random.Random(0), kinds()
    names = chance.choices(list(table), [kind.weight for kind in table.values()], k=plan.requests)
    images = plan.known + plan.unknown
    outcomes: Counter[str] = Counter()
    unfitting: Counter[str] = Counter()
    memory: list[float] = []
    async with running(plan.gate) as stack:
        with Client(stack.gateway.port) as client:

            async def send(name: str) -> None:
                request, status = table[name].request(chance.choice(images)), table[name].status
                if status is None:
                    await client.abandon(request, after=chance.uniform(0, 0.05))
                    outcomes["abandoned"] += 1
                else:
                    answer = await client.send(request)
                    outcomes[str(answer.status or "no answer")] += 1
                    if not is_fitting(answer, status):
                        unfitting[f"{answer.status} to {name}"] += 1
                if outcomes.total() * MEMORY_SAMPLES > len(memory) * plan.requests:
                    memory.append(stack.megabytes())

            await for_each(names, send, CALLERS)
        await asyncio.sleep(SETTLE_SECONDS)
        queues = [size for name, size in (await scrape(stack)).items() if "_queue_" in name]
        # A 500 to a caller who has left shows only in the logs.
        logs = "".join(replica.log.read_text() for replica in stack.replicas)
    fifth = len(memory) // 5
    warm, last = statistics.median(memory[fifth : 2 * fifth]), statistics.median(memory[-fifth:])
    errors = sum('"level": "error"' in line or "Traceback" in line for line in logs.splitlines())
    return [
        Finding(f"{plan.requests:,} requests", "no 500", tally(outcomes), not outcomes["500"]),
        Finding("Answers of the wrong status or form", "none", tally(unfitting), not unfitting),
        Finding("Errors in the replicas' logs", "none", str(errors or "none"), not errors),
        Finding("Images and bytes left queued", "0", f"{max(queues):g}", not any(queues)),
        Finding(
            "Memory in the second and the last fifth",
            "under 3% more",
            f"{warm:.0f} and {last:.0f} MB",
            last < 1.03 * warm,
        ),
    ]

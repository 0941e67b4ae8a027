"""Prometheus metrics. Several workers share theirs through files in one folder."""

import os
from collections.abc import Iterator
from functools import cache

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector

from oodgate.gate.gate import Gate
from oodgate.gate.verdict import Verdict
from oodgate.runtime.pipeline import ImageProgress

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)
P_VALUES = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)
STAGES = ("queue", "decode", "model", "score")
# `increase` misses a series' first count unless it starts at zero, but each slows a scrape.
MOST_LABELS_AT_ZERO = 200


class Metrics:
    def __init__(self, baseline_reject_rate: float | None) -> None:
        self._baseline_reject_rate = baseline_reject_rate
        self._own = self._scraped = CollectorRegistry()
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            self._scraped = CollectorRegistry()
            MultiProcessCollector(self._scraped)  # type: ignore[no-untyped-call]
        else:
            ProcessCollector(registry=self._own)

        requests = self._counter("requests", "HTTP requests answered.", "route", "status")
        duration = self._histogram("request_duration_seconds", "Time to answer.", SECONDS, "route")
        self._decisions = self._counter(
            "decisions", "Images classified, at the gate's own threshold.", "label", "decision"
        )
        # `labels` validates and locks, which costs more than the count itself.
        self._requests, self._duration = cache(requests.labels), cache(duration.labels)
        self._decision = cache(self._decisions.labels)
        stages = self._histogram(
            "stage_duration_seconds", "An image's time in each stage.", SECONDS, "stage"
        )
        self.upload = stages.labels("upload")
        self._stages = [stages.labels(stage) for stage in STAGES]
        self._batch = self._histogram("batch_size_images", "Images a model run.", BATCH_SIZES)
        self._p_value = self._histogram("p_value", "The p-values of classified images.", P_VALUES)
        self.queue_images = self._gauge("queue_images", "Images waiting or running.", summed=True)
        self.queue_bytes = self._gauge("queue_bytes", "Request bodies in memory.", summed=True)
        reloads = self._counter("gate_reloads", "Changes of the gate file.", "result")
        self.reloaded, self.not_reloaded = reloads.labels("success"), reloads.labels("failure")
        self._info = self._gauge(
            "gate_info", "The gate being served.", "gate", "backbone", "runtime", "dtype"
        )
        self._served: Gauge | None = None
        self._tpr = self._gauge("target_tpr_ratio", "The gate's target TPR.")
        self._baseline = self._gauge("baseline_reject_ratio", "The share of rejects expected.")

    def note_gate(self, gate: Gate) -> None:
        info, runtime = gate.info, gate.pipeline.runtime
        earlier = self._served
        self._served = self._info.labels(info.gate, info.backbone.name, runtime.name, runtime.dtype)
        self._served.set(1)
        if earlier and earlier is not self._served:
            earlier.set(0)
        self._tpr.set(info.calibration.tpr)
        given = self._baseline_reject_rate
        self._baseline.set(round(1 - info.calibration.tpr, 12) if given is None else given)
        for label in info.labels[:MOST_LABELS_AT_ZERO]:
            for decision in ("accept", "reject"):
                self._decision(label, decision)

    def note_request(self, route: str, status: int, seconds: float) -> None:
        self._requests(route, status).inc()
        self._duration(route).observe(seconds)

    def note_image(self, verdict: Verdict, progress: ImageProgress, seconds: float) -> None:
        self._decision(verdict.label, verdict.decision).inc()
        self._p_value.observe(verdict.p_value)
        worked = progress.decode, progress.model, progress.score
        for stage, spent in zip(self._stages, (seconds - sum(worked), *worked), strict=True):
            stage.observe(spent)
        if progress.batch:
            self._batch.observe(progress.batch)

    def render(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        for family in self._scraped.collect():
            if family.name == "oodgate_gate_info":
                # Shared series cannot be removed, so an earlier gate's stays behind at zero.
                family.samples = [sample for sample in family.samples if sample.value]
            family.samples = [each for each in family.samples if not each.name.endswith("_created")]
            yield family

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(name, meaning, labels, "oodgate", registry=self._own)

    def _gauge(self, name: str, meaning: str, *labels: str, summed: bool = False) -> Gauge:
        return Gauge(
            name,
            meaning,
            labels,
            "oodgate",
            registry=self._own,
            multiprocess_mode="livesum" if summed else "livemax",
        )

    def _histogram(
        self, name: str, meaning: str, buckets: tuple[float, ...], *labels: str
    ) -> Histogram:
        return Histogram(name, meaning, labels, "oodgate", registry=self._own, buckets=buckets)

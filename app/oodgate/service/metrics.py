"""An app's Prometheus metrics, which several workers can share through files in one folder."""

import itertools
from collections.abc import Iterator
from functools import cache
from typing import Literal

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
    values,
)
from prometheus_client.multiprocess import MultiProcessCollector

from oodgate.gate.gate import Gate
from oodgate.gate.verdict import Verdict
from oodgate.runtime.pipeline import ImageProgress

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)
P_VALUES = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)
STAGES = ("queue", "decode", "model", "score")
# PromQL's `increase` misses a series' first count unless the series starts at zero. Every series
# slows a scrape, so only this many labels get theirs in advance.
MOST_LABELS_AT_ZERO = 200

_app_numbers = itertools.count()


class Metrics:
    def __init__(self, baseline_reject_rate: float | None) -> None:
        self._baseline_reject_rate = baseline_reject_rate
        self._registry = self._scraped = CollectorRegistry()
        self._namespace = "oodgate"
        # The library chooses files over memory if PROMETHEUS_MULTIPROC_DIR is set at its import.
        if values.ValueClass is not values.MutexValue:
            # All apps write to the same files, so each stores its series under a name of its own.
            # Workers make their apps in the same order, and so agree on the numbers.
            self._namespace = f"oodgate_app{next(_app_numbers)}"
            self._scraped = CollectorRegistry()
            MultiProcessCollector(self._scraped)  # type: ignore[no-untyped-call]
        else:
            ProcessCollector(registry=self._registry)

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
        self.reloaded, self.reload_failed = reloads.labels("success"), reloads.labels("failure")
        self._info = self._gauge(
            "gate_info", "The gate being served.", "gate", "backbone", "runtime", "dtype"
        )
        self._current_info: Gauge | None = None
        self._tpr = self._gauge("target_tpr_ratio", "The gate's target TPR.")
        self._baseline = self._gauge("baseline_reject_ratio", "The share of rejects expected.")

    def record_gate(self, gate: Gate) -> None:
        info, runtime = gate.info, gate.pipeline.runtime
        earlier = self._current_info
        self._current_info = self._info.labels(
            info.gate, info.backbone.name, runtime.name, runtime.dtype
        )
        self._current_info.set(1)
        if earlier and earlier is not self._current_info:
            earlier.set(0)
        self._tpr.set(info.calibration.tpr)
        given = self._baseline_reject_rate
        self._baseline.set(round(1 - info.calibration.tpr, 12) if given is None else given)
        for label in info.labels[:MOST_LABELS_AT_ZERO]:
            for decision in ("accept", "reject"):
                self._decision(label, decision)

    def record_request(self, route: str, status: int, seconds: float) -> None:
        self._requests(route, status).inc()
        self._duration(route).observe(seconds)

    def record_image(self, verdict: Verdict, progress: ImageProgress, seconds: float) -> None:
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
        """Yield this app's metrics under their public names, and none of another app's."""
        for family in self._scraped.collect():
            if not family.name.startswith(("process_", f"{self._namespace}_")):
                continue
            family.name = family.name.replace(self._namespace, "oodgate")
            family.samples = [
                sample._replace(name=sample.name.replace(self._namespace, "oodgate"))
                for sample in family.samples
                if not sample.name.endswith("_created")
            ]
            if family.name == "oodgate_gate_info":
                # Shared series cannot be removed, so an earlier gate's stays behind at zero.
                family.samples = [sample for sample in family.samples if sample.value]
            yield family

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(name, text, labels, self._namespace, registry=self._registry)

    def _gauge(self, name: str, text: str, *labels: str, summed: bool = False) -> Gauge:
        mode: Literal["livesum", "livemax"] = "livesum" if summed else "livemax"
        return Gauge(
            name, text, labels, self._namespace, registry=self._registry, multiprocess_mode=mode
        )

    def _histogram(
        self, name: str, text: str, buckets: tuple[float, ...], *labels: str
    ) -> Histogram:
        return Histogram(
            name, text, labels, self._namespace, registry=self._registry, buckets=buckets
        )

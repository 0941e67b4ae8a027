"""Prometheus metrics."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oodgate.gate.gate import Gate


class Metrics:
    def __init__(self, gate: Gate) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "oodgate_requests", "HTTP requests answered.", ["route", "status"], registry=registry
        )
        self.duration = Histogram(
            "oodgate_request_duration_seconds", "Time to answer.", ["route"], registry=registry
        )
        self.decisions = Counter(
            "oodgate_decisions", "Images classified.", ["label", "decision"], registry=registry
        )
        Gauge("oodgate_target_tpr_ratio", "The gate's target TPR.", registry=registry).set(
            gate.info.calibration.tpr
        )
        Info("oodgate_gate", "The gate being served.", registry=registry).info(
            {
                "gate": gate.info.gate,
                "backbone": gate.info.backbone.name,
                "runtime": gate.pipeline.runtime.name,
                "dtype": gate.pipeline.runtime.dtype,
            }
        )


class RequestMetricsMiddleware:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app = app
        self.metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        started, status = time.perf_counter(), 500

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, noting_status)
        finally:
            # The route's pattern, since a caller's own paths would add series without bound.
            route = getattr(scope.get("route"), "path", "other")
            self.metrics.requests.labels(route, status).inc()
            self.metrics.duration.labels(route).observe(time.perf_counter() - started)

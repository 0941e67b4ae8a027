"""Computing features on the workers of a Ray cluster, exactly as this machine would."""

import logging
import math
import os
import pickle
import socket
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from oodgate.backbone.lookup import weights_of
from oodgate.backbone.spec import Backbone
from oodgate.errors import BackboneError, ImageError, OodgateError, first_line
from oodgate.features.feature_cache import computation
from oodgate.features.forward import Hashed, OutputsOrError, forward
from oodgate.images.limits import lift_pillow_limit
from oodgate.options import Device, NumberType, argument
from oodgate.runtime.interface import device_of
from oodgate.runtime.pipeline import Pipeline
from oodgate.runtime.probes import Probes
from oodgate.runtime.selection import open_runtime

logger = logging.getLogger(__name__)

LEAST_FILES_A_TASK, MOST_FILES_A_TASK, TASKS_A_WORKER = 16, 512, 8
# A GPU needs about this many cores to decode for it.
MOST_CORES_A_GPU = 8
CONNECT_SECONDS = 10


class Cluster:
    def __init__(self, address: str, pipeline: Pipeline, backbone: Backbone) -> None:
        _check(address)
        self._address, self._pipeline, self._backbone = address, pipeline, backbone

    def forward(self, files: Sequence[Hashed | Path], *, logits: bool) -> Iterator[OutputsOrError]:
        if not files:
            return
        for file, outcome in zip(files, self._spread(files, logits=logits), strict=True):
            if isinstance(outcome, ImageError):
                # Else a node that lacks the files would quietly change what is fitted.
                (here,) = forward(self._pipeline, [file], logits=logits)
                if not isinstance(here, ImageError):
                    raise OodgateError(
                        f"a Ray worker cannot use {getattr(file, 'path', file)} ({outcome}), "
                        "though this "
                        "machine can: give every node the same images at the same path"
                    )
                outcome = here
            yield outcome

    def _spread(self, files: Sequence[Hashed | Path], *, logits: bool) -> Iterator[OutputsOrError]:
        ray, runtime = _connect(self._address), self._pipeline.runtime
        device = device_of(runtime)
        workers, cores = _capacity(ray, device)
        size = len(files) // (TASKS_A_WORKER * workers)
        size = min(max(LEAST_FILES_A_TASK, size), MOST_FILES_A_TASK)
        tasks = [
            {"files": pickle.dumps([_located(file) for file in files[start : start + size]])}
            for start in range(0, len(files), size)
        ]
        workers = min(workers, len(tasks))
        logger.info("Starting %d Ray workers on %s", workers, device)
        preprocessing = self._backbone.preprocessing
        settings = {
            # With its weights, so that no worker needs the network.
            "backbone": ray.put(replace(self._backbone, weights=weights_of(self._backbone))),
            "probes": self._pipeline.borrow_lane(lambda own: Probes.record(own, preprocessing)),
            "device": device,
            "dtype": runtime.dtype,
            "expected": computation(runtime),
            "variables": {
                "OODGATE_THREADS": str(cores),
                **{key: text for key, text in os.environ.items() if key.startswith("OODGATE_MAX_")},
            },
            "logits": logits,
        }
        data = ray.data.from_items(tasks, override_num_blocks=len(tasks))
        data.context.execution_options.preserve_order = True
        data.context.enable_progress_bars = data.context.print_on_execution_start = False
        try:
            results = data.map(
                Worker,
                fn_constructor_kwargs=settings,
                compute=ray.data.ActorPoolStrategy(size=workers),
                num_cpus=cores,
                num_gpus=int(device == "cuda"),
            )
            for result in results.iter_rows():
                outcomes = pickle.loads(result["outcomes"])
                if isinstance(outcomes, OodgateError):
                    raise BackboneError(f"on a Ray worker, {outcomes}")
                yield from outcomes
        except ray.exceptions.RayError as error:
            raise OodgateError(
                f"the Ray job failed ({first_line(error)}): check that every node has this "
                "version of oodgate and enough memory, and run again"
            ) from error


class Worker:
    def __init__(
        self,
        backbone: Any,
        probes: Probes,
        device: Device,
        dtype: NumberType,
        expected: dict[str, str],
        variables: dict[str, str],
        logits: bool,
    ) -> None:
        import ray

        os.environ.update(variables)
        lift_pillow_limit()
        self._logits = logits
        self._started: Pipeline | OodgateError
        try:
            backbone = ray.get(backbone)
            runtime = open_runtime(backbone, probes, device=device, dtype=dtype)
            _require_alike(computation(runtime), expected)
            self._started = Pipeline(runtime, backbone.preprocessing)
        except OodgateError as error:
            # As an answer, because Ray would bury an exception's message in its own.
            self._started = error

    def __call__(self, task: dict[str, bytes]) -> dict[str, bytes]:
        if isinstance(self._started, OodgateError):
            return {"outcomes": pickle.dumps(self._started)}
        files = pickle.loads(task["files"])
        return {"outcomes": pickle.dumps(list(forward(self._started, files, logits=self._logits)))}


def _require_alike(found: dict[str, str], expected: dict[str, str]) -> None:
    for name, value in expected.items():
        if found.get(name) != value:
            raise BackboneError(
                f"{name} is {found.get(name, 'missing')}, but {value} here, which gives other "
                "features: install the same packages on every node"
            )


def _located(file: Hashed | Path) -> Hashed | Path:
    return file._replace(path=file.path.absolute()) if isinstance(file, Hashed) else file.absolute()


def _check(address: str) -> None:
    """Refuse a bad address. Ray would wait for minutes, or start a new cluster for `local`."""
    if not (find_spec("ray") and find_spec("pyarrow")):
        raise OodgateError(f"{argument('ray')} needs Ray Data: pip install 'oodgate[ray]'")
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16) or "/" in host:
        raise OodgateError(
            f"{argument('ray')} cannot be {address!r}: give the head node's HOST:PORT, or auto"
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise _no_cluster(address, error) from error


def _connect(address: str) -> Any:
    # Ray reports usage unless told not to before its import.
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Ray's core logs an error about each of Ray Data's own actors, though nothing is wrong.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    import ray
    import ray.data

    if not ray.is_initialized():
        try:
            # Ray would print its workers' output among our results.
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except ray.exceptions.AuthenticationError as error:
            raise OodgateError(
                f"the Ray cluster at {address} and this machine disagree on the token: copy the "
                "head's ~/.ray/auth_token here, or set RAY_AUTH_MODE as it is set there"
            ) from error
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise _no_cluster(address, error) from error
        for handler in logging.getLogger("ray.data").handlers:
            if not isinstance(handler, logging.FileHandler):
                handler.setLevel(logging.CRITICAL)
    return ray


def _no_cluster(address: str, error: Exception) -> OodgateError:
    return OodgateError(
        f"cannot join the Ray cluster at {address} ({first_line(error)}): "
        "start it with `ray start`, and run oodgate on one of its nodes"
    )


def _capacity(ray: Any, device: Device) -> tuple[int, int]:
    """Return how many workers fit on the cluster, and how many cores each gets."""
    unit = "GPU" if device == "cuda" else "CPU"
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if not (nodes := [node for node in nodes if min(node.get(unit, 0), node.get("CPU", 0)) >= 1]):
        raise OodgateError(
            f"the Ray cluster has no {unit}: add a node, or change {argument('device')}"
        )
    cores = max(1, min(MOST_CORES_A_GPU, *(math.floor(n["CPU"] / n[unit]) for n in nodes)))
    return sum(int(min(node[unit], node["CPU"])) for node in nodes), cores

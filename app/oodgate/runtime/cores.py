"""How many threads to compute on. Imports nothing that starts a pool of its own."""

import math
import os
from contextlib import suppress
from pathlib import Path

from oodgate.errors import OodgateError


def thread_count() -> int:
    if not (given := os.environ.get("OODGATE_THREADS")):
        return min(_visible_cores(), cpu_quota() or _visible_cores())
    if not given.isdecimal() or not int(given):
        raise OodgateError(f"OODGATE_THREADS cannot be {given!r}: give a whole number from 1 up")
    return int(given)


def thread_limit() -> int | None:
    """Return the thread count if it is lower than the libraries would choose, or else None."""
    return count if (count := thread_count()) < _visible_cores() else None


def share_threads(processes: int) -> None:
    """Give this process, and each that it starts, its share. Call before importing NumPy."""
    os.environ["OODGATE_THREADS"] = str(max(1, thread_count() // processes))
    if limit := thread_limit():
        for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            os.environ.setdefault(variable, str(limit))


def cpu_quota(root: Path = Path("/")) -> int | None:
    """Return the tightest CPU quota of this process's control groups, in whole cores."""
    groups: list[str] = []
    with suppress(OSError):
        groups = (root / "proc/self/cgroup").read_text().splitlines()
    quotas = []
    for _, controllers, group in (line.split(":", 2) for line in groups):
        if not controllers:
            mount, names = "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, names = "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A container may see its own group at the mount's top, under the host's name for it.
        own = Path(group.lstrip("/"))
        for folder in (root / mount / each for each in (own, *own.parents)):
            # No quota is written as "max" or -1.
            with suppress(OSError, ValueError):
                quota, period = " ".join((folder / name).read_text() for name in names).split()
                quotas.append(math.ceil(int(quota) / int(period)))
    return min((quota for quota in quotas if quota > 0), default=None)


def _visible_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

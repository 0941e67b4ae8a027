"""An environment whose Python processes note their connections, and stop at a chosen file."""

import os
import signal

from huggingface_hub.constants import HF_HUB_CACHE

from tests.helpers import eventually

WATCHER = """
import os, sys, time

HERE = os.path.dirname(__file__)

def note(name, *words):
    with open(f"{HERE}/{name}", "a") as file:
        print(*words, file=file)

def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto"):
        note("contacted", arguments[1][0] if isinstance(arguments[1], tuple) else "localhost")
    elif event in ("socket.getaddrinfo", "urllib.Request"):
        note("contacted", arguments[0])
    elif event == "import" and arguments[0] == "torch":
        note("torch")
    elif event == "import" and arguments[0] == "ray":
        note("usage", os.environ.get("RAY_USAGE_STATS_ENABLED"))
    elif event == "open" and str(arguments[0]).endswith(".png"):
        threading = sys.modules["threading"]
        if threading.current_thread().name.startswith("oodgate-decode"):
            note("decoded", os.getppid())
            name = os.path.basename(arguments[0])
            if os.path.exists(f"{HERE}/slow-{name}"):
                time.sleep(1)
            if os.path.exists(f"{HERE}/trap-{name}"):
                os.unlink(f"{HERE}/trap-{name}")
                time.sleep(1)
                note("stopped", os.getpid())
                time.sleep(300)

sys.addaudithook(watch)
"""


class Watched:
    def __init__(self, folder):
        self.folder = folder
        (folder / "sitecustomize.py").write_text(WATCHER)
        # None of the variables, such as CI, that would hide a usage report.
        self.env = {
            "PATH": os.environ["PATH"],
            # These change the last bits of the statistics.
            **{k: v for k, v in os.environ.items() if k.startswith(("OPENBLAS_", "OMP_"))},
            "HOME": str(folder),
            "PYTHONPATH": os.pathsep.join([str(folder), *filter(None, [os.getenv("PYTHONPATH")])]),
            "HF_HUB_CACHE": HF_HUB_CACHE,
            "OODGATE_CACHE_DIR": str(folder / "cache"),
        }

    def take(self, name):
        """The lines noted under this name since the last call."""
        path = self.folder / name
        lines = path.read_text().splitlines() if path.exists() else []
        path.unlink(missing_ok=True)
        return lines

    def kill_reader_of(self, file, process):
        """Kill whichever process comes to decode `file`, which `process` must bring about."""
        (self.folder / f"trap-{file.name}").touch()
        stopped = self.folder / "stopped"
        eventually(lambda: process.poll() is not None or (stopped.exists() and stopped.read_text()))
        (pid,) = self.take("stopped")
        os.kill(int(pid), signal.SIGKILL)

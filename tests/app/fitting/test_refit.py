"""Second, resumed and simultaneous fits, each in a process of its own."""

import shutil
import subprocess
import sys

import pytest

from oodgate import cache
from oodgate.gate.file import read_gate
from tests.app.features.watched import Watched
from tests.helpers import SMALL_OPTIONS, files_in


@pytest.fixture
def watched(gate_file, tmp_path):
    """The backbone has been met before, but none of the images."""
    for kind in ("backbones", "models"):
        shutil.copytree(cache.root() / kind, tmp_path / "cache" / kind)
    return Watched(tmp_path)


def start_fit(data, output, watched):
    command = [sys.executable, "-m", "oodgate", "fit", data, "-o", output, *SMALL_OPTIONS]
    return subprocess.Popen(command, env=watched.env, stdout=subprocess.DEVNULL)


def test_a_killed_fit_resumes_and_the_next_computes_nothing(watched, train, gate, tmp_path):
    output, files = tmp_path / "gate", files_in(train)
    # Rows are saved by the clock, so one early file must take a while.
    (tmp_path / f"slow-{files[60].name}").touch()
    with start_fit(train, output, watched) as process:
        watched.kill_reader_of(files[125], process)
    assert process.returncode < 0
    assert not output.exists()
    watched.take("decoded")

    # The killed fit had not begun on the 250 degraded copies.
    for least, most in ((250 + 95, 250 + 190), (0, 0)):
        assert start_fit(train, output, watched).wait() == 0
        assert least <= len(watched.take("decoded")) <= most
        assert read_gate(output).info.gate == gate.info.gate
    assert not watched.take("torch")


def test_two_fits_at_once_in_a_cache_too_small_for_either(watched, train, gate, tmp_path):

    watched.env["OODGATE_CACHE_SIZE"] = "400kB"
    fits = [start_fit(train, tmp_path / name, watched) for name in "ab"]
    assert [process.wait() for process in fits] == [0, 0]
    assert {read_gate(tmp_path / name).info.gate for name in "ab"} == {gate.info.gate}

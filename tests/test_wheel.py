import os
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.helpers import encode, serving


def test_the_wheel_serves_its_own_example_gate(tmp_path, photo):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path]
    subprocess.run(build, cwd=Path(__file__).parents[1], check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    assert {path.parent.name for path in site.glob("*/py.typed")} == {
        "oodgate",
        "oodgate_detectors",
    }
    assert len(list(site.iterdir())) == 3
    with serving(cwd=site, env=os.environ | {"PYTHONPATH": str(site)}) as client:
        assert client.post("/classify", content=encode(photo)).json()["decision"] == "reject"

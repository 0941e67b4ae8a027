import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.helpers import SMALL

ROOT = Path(__file__).parents[1]


@pytest.mark.skipif(not all(map(find_spec, ["litserve", "pytorch_ood"])), reason="needs `peers`")
def test_every_benchmark_imports():
    paths = sorted(path.relative_to(ROOT) for path in ROOT.glob("benchmarks/**/*.py"))
    names = [".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in paths]
    # The plain peer loads its model on import, and the peers register a plugin with Pillow.
    env = os.environ | {"BACKBONE": SMALL["backbone"], "DEVICE": "cpu"}
    command = [sys.executable, "-c", f"import {', '.join(names)}"]
    result = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

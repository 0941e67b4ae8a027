import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not on PATH")


def output_of(*command, **options):
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout

import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """
import pytest

@pytest.mark.skip
def test_marked(): ...

def test_called(): pytest.skip("no program")
"""


@pytest.mark.parametrize(
    ("options", "summary"),
    [([], "3 skipped"), (["--only-skip=test_marked"], "1 failed, 1 skipped, 1 error")],
)
def test_only_expected_skips_pass_once_any_is_named(tmp_path, options, summary):
    (tmp_path / "test_some.py").write_text(TESTS)
    (tmp_path / "test_all.py").write_text("import pytest; pytest.importorskip('absent')")
    command = [sys.executable, "-m", "pytest", "-p", "skips", "--continue-on-collection-errors"]
    env = {"PYTHONPATH": str(Path(__file__).parent), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = subprocess.run(
        command + options, cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert f"= {summary} in" in result.stdout
    assert result.returncode == bool(options)

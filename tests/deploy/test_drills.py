import subprocess
import sys

from tests.deploy.programs import ROOT, needs


@needs("nginx")
@needs("promtool")
def test_a_short_mixed_drill_meets_its_targets(gate_file, fresh):
    command = [sys.executable, "-m", "benchmarks.drills", fresh, fresh, "--gate", gate_file]
    command += ["--only", "mixed", "--requests", "150"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    # So few requests say nothing about memory.
    rows = [row for row in result.stdout.splitlines()[2:] if "Memory" not in row]
    assert len(rows) == 4, result.stderr
    assert [row for row in rows if "missed" in row] == []

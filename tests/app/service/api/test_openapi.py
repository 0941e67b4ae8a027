import subprocess
import sys

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
    "unsupported_method",
]


def test_schemathesis_finds_no_fault(plain_server, tmp_path):
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.model" = "oodgate"\n')
    command = [sys.executable, "-m", "schemathesis.cli", "run"]
    command += [f"{plain_server.base_url}/openapi.json", "--checks", ",".join(CHECKS)]
    command += ["--seed", "1", "--max-examples", "25", "--phases", "examples,coverage,fuzzing"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Traceback" not in "".join(plain_server.log)

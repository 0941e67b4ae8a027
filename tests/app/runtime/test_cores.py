import pytest

from oodgate import OodgateError
from oodgate.gate.file import read_gate
from oodgate.runtime import cores
from oodgate.runtime.selection import open_runtime


def version_1(quota):
    return {"cpu/cpu.cfs_quota_us": f"{quota}\n", "cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, None),
        ("0::/pod/app", {"pod/cpu.max": "300000 100000", "pod/app/cpu.max": "max 100000"}, 3),
        ("4:cpu,cpuacct:/docker/abc\n3:cpuset:/\n0::/", version_1(400000), 4),
        ("1:cpu:/", version_1(-1), None),
        ("", {}, None),
    ],
)
def test_the_quota_is_read_as_containers_show_it(tmp_path, groups, files, expected):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cores.cpu_quota(tmp_path) == expected


def test_the_runtime_keeps_to_the_quota(gate_file, monkeypatch):
    monkeypatch.setattr(cores, "cpu_quota", lambda: 1)
    content = read_gate(gate_file).content
    assert open_runtime(content.backbone, content.probes, device="cpu").lanes == 1


def test_a_bad_count(monkeypatch):
    monkeypatch.setenv("OODGATE_THREADS", "0")
    with pytest.raises(OodgateError, match="OODGATE_THREADS"):
        cores.thread_count()

import re
import shutil
from pathlib import Path

from tests.helpers import blobs, write_digits

DOCS = Path(__file__).parents[1] / "docs"


def run_example(page, **names):
    (code,) = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    exec(code, names)
    return names


def test_the_python_example(tmp_path, monkeypatch, fresh):
    monkeypatch.chdir(tmp_path)
    write_digits(tmp_path / "train", 0, 20, [0, 1])
    shutil.copy(min((fresh / "one").iterdir()), "photo.jpg")
    assert run_example("classifying.md")["verdict"].label == "one"


def test_the_feature_example():
    (features, labels), known = blobs(), blobs(seed=1)[0]
    given = {"features": features, "labels": labels, "known": known, "unknown": known[:, ::-1]}
    assert 0.9 < run_example("detectors.md", **given)["accepted"].mean() < 0.99

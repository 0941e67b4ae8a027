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
    features, labels = blobs()
    names = run_example(
        "method.md", features=features, labels=labels, new_features=blobs(seed=1)[0]
    )
    assert 0.9 < names["accepted"].mean() < 0.99

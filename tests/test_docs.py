import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.main import get_command

from oodgate.cli import app
from tests.helpers import SMALL_OPTIONS, blobs, run, write_digits

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    """The arguments of each `oodgate` command. A synopsis counts with all its options given."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    plain = (
        re.sub(r"[][]|\.\.\.|\|\w+", "", line) for line in lines if line.startswith("oodgate ")
    )
    return [shlex.split(line, comments=True)[1:] for line in plain]


def run_example(page, **names):
    (code,) = blocks(ROOT / page, "python")
    exec(code, names)
    return names


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_commands_parse():
    found = [command for page in PAGES for command in commands(page)]
    for name, *arguments in found:
        get_command(app).commands[name].make_context(name, arguments)
    assert {name for name, *_ in found} >= {"fit", "calibrate", "classify", "evaluate", "serve"}


def test_the_tutorial(tmp_path, monkeypatch):
    """With digits under the names of the clothes."""
    monkeypatch.chdir(tmp_path)
    data, names = Path("clothing-dataset-small"), ["dress", "hat"]
    for split, start in [("train", 0), ("validation", 30), ("test", 60)]:
        write_digits(data / split, start, start + 30, [0, 1], names)
    shutil.copy(min((data / "test" / "dress").iterdir()), "dress.jpg")
    for name, *arguments in commands(ROOT / "README.md"):
        if name != "serve":
            result = run(name, *arguments, *(SMALL_OPTIONS if name == "fit" else []))
            assert result.returncode == 0, result.stderr
    assert run_example("README.md")["verdict"].label == "dress"


def test_the_python_example(tmp_path, monkeypatch, fresh):
    monkeypatch.chdir(tmp_path)
    write_digits(tmp_path / "train", 0, 20, [0, 1])
    shutil.copy(min((fresh / "one").iterdir()), "photo.jpg")
    assert run_example("docs/classifying.md")["verdict"].label == "one"


def test_the_feature_example():
    (features, labels), known = blobs(), blobs(seed=1)[0]
    given = {"features": features, "labels": labels, "known": known, "unknown": known[:, ::-1]}
    assert 0.9 < run_example("docs/detectors.md", **given)["accepted"].mean() < 0.99

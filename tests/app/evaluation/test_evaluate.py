import json
import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import oodgate
from oodgate.evaluation import degrade
from oodgate_detectors import DETECTORS
from tests.browser import browser, open_page  # noqa: F401
from tests.helpers import accepted_share, assert_refused, files_in, run, write_digits

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def unknown(tmp_path_factory):
    root = write_digits(tmp_path_factory.mktemp("unknown"), 0, 40, [7])
    return write_digits(root, 0, 15, [9], names={9: MARKUP})


@pytest.fixture(scope="module")
def evaluated(gate_file, train, fresh, unknown, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluated")
    sets = ["--known", fresh, "--unknown", unknown, "--compare", train]
    sets += ["--outliers", write_digits(folder, 0, 30, [5])]
    result = run("evaluate", gate_file, *sets, "--json", "--report", folder / "report.html")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout), folder / "report.html"


def test_the_figures_are_those_of_the_served_verdicts(evaluated, gate, fresh, unknown):
    figures, files = evaluated[0], files_in(fresh)
    known, strange = (list(gate.classify_many(files_in(root))) for root in (fresh, unknown))
    right = np.array([v.label == f.parent.name for v, f in zip(known, files, strict=True)])
    accepted = np.array([v.decision == "accept" for v in known])
    assert figures["known"]["tpr"]["value"] == accepted.mean()
    assert figures["known"]["accuracy"]["value"] == right.mean()
    assert figures["known"]["accuracy_accepted"]["value"] == right[accepted].mean()
    by_class = [each["tpr"]["value"] for each in figures["known"]["classes"]]
    assert by_class == accepted.reshape(5, 70).mean(axis=1).tolist()

    (found,) = figures["unknown"]
    scores = np.array([v.score for v in known + strange])
    kept = scores[350:] >= np.sort(scores[:350])[17]
    assert found["fpr"]["value"] == accepted_share(strange)
    assert found["fpr95"]["value"] == pytest.approx(kept.mean())
    assert found["class_mean_fpr95"] == pytest.approx((kept[:15].mean() + kept[15:].mean()) / 2)
    assert found["auroc"]["value"] == pytest.approx(roc_auc_score(np.arange(405) < 350, scores))
    assert [(c["name"], c["images"]) for c in found["classes"]] == [(MARKUP, 15), ("seven", 40)]
    strict = figures["settings"][0]
    assert strict["fpr"][0]["value"] == accepted_share(
        gate.classify_many(files_in(unknown), tpr=0.8)
    )
    degraded = {each["name"]: each["tpr"]["value"] for each in figures["degraded"]}
    assert list(degraded) == ["unchanged", "blurred", "darkened", "recompressed", "turned"]
    assert degraded["turned"] < 0.5 < degraded["unchanged"]


def test_python_gives_the_same_figures(evaluated, gate, fresh, unknown):
    found = oodgate.evaluate(gate, str(fresh), unknown)
    assert found.model_dump() == evaluated[0] | {"comparison": []}
    assert "FPR@95" in str(found)


def test_the_comparison_has_every_detector_and_reproduces_the_gate(evaluated):
    figures = evaluated[0]
    rivals = {rival["detector"]: rival for rival in figures["comparison"] if rival["unknown"]}
    assert rivals.keys() == {*DETECTORS, "auto", "published"}
    assert rivals["mahalanobis++"]["tpr"] == figures["known"]["tpr"]
    assert rivals["mahalanobis++"]["unknown"][0]["fpr"] == figures["unknown"][0]["fpr"]


def test_the_ranking_is_by_what_a_gate_would_let_through(evaluated):
    results = {each["detector"]: each for each in evaluated[0]["comparison"] if each["unknown"]}
    assert (results["published"]["tpr"], results["published"]["unknown"][0]["fpr"]) == (None, None)
    assert list(results)[-1] == "published"
    sound = [each for each in results.values() if each["tpr"] and each["tpr"]["high"] >= 0.93]
    assert sound == list(results.values())[: len(sound)]
    rates = [each["unknown"][0]["fpr"]["value"] for each in sound]
    assert rates == sorted(rates)


def test_unlike_files_are_named(evaluated, gate, fresh, unknown, tmp_path):
    for file in files_in(unknown):
        Image.open(file).resize((32, 32)).save(tmp_path / f"{file.stem}.jpg")
    text = str(oodgate.evaluate(gate, fresh, tmp_path))
    assert "are 100% JPEG, not 100% PNG, and have a shorter side of about 32 px, not 8 px" in text
    assert evaluated[0]["differences"] == []


def test_a_wide_image_is_not_blurred_before_its_fault(gate, photo, tmp_path, monkeypatch):
    (tmp_path / "one").mkdir()
    photo.resize((2000, 200)).save(tmp_path / "one" / "wide.png")
    sizes, saved = [], degrade.FAULTS["unchanged"]
    monkeypatch.setitem(degrade.FAULTS, "unchanged", lambda it: sizes.append(it.size) or saved(it))
    oodgate.evaluate(gate, tmp_path)
    assert sizes == [(1280, 128)]


def test_the_report_stands_alone_and_names_stay_text(evaluated, open_page):  # noqa: F811
    page = open_page(evaluated[1].as_uri(), viewport={"width": 390, "height": 800})
    assert MARKUP in page.inner_text("body")
    assert "margin" in page.inner_text("body")
    assert page.locator("#histograms polyline").count() == 2
    assert page.locator("#roc polyline").count() == 1
    assert page.evaluate("[...document.images].every(image => image.naturalWidth == 8)")
    assert page.locator(".gallery:has(img)").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_openood_lists_and_ninco_tables(evaluated, gate, gate_file, fresh, unknown, tmp_path):
    root, labels = fresh.parent, gate.info.labels
    lines = [f"{f.relative_to(root)} {labels.index(f.parent.name)}" for f in files_in(fresh)]
    (tmp_path / "known.txt").write_text("\n".join(lines))
    sevens = [file.relative_to(root) for file in (unknown / "seven").iterdir()]
    (tmp_path / "near.txt").write_text("".join(f"{file} -1\n" for file in sevens))
    rows = [f"{file},seven" for file in sevens]
    (tmp_path / "ninco.csv").write_text("\n".join(["image_location,class", *rows]))
    sets = ["--known", "known.txt", "--unknown", "near.txt", "--unknown", "ninco.csv"]
    text = run("evaluate", gate_file, *sets, "--root", root, cwd=tmp_path).stdout
    figures = evaluated[0]
    assert f"{100 * figures['known']['accuracy']['value']:.1f} (" in text
    assert text.count(f"{100 * figures['unknown'][0]['classes'][1]['auroc']['value']:.1f} (") >= 2


def test_a_few_fitted_images_are_left_out_and_named(gate_file, tmp_path):
    result = run("evaluate", gate_file, "--known", write_digits(tmp_path, 49, 90, [0]))
    assert "Skipped 1 (also among the gate's fitted images)" in result.stdout


def test_classes_of_one_group_are_compared_without_a_threshold(gate_file, fresh, unknown, tmp_path):
    files = files_in(write_digits(tmp_path, 0, 5))
    rows = [f"{file},{file.parent.name},{file.parent.name}" for file in files]
    (tmp_path / "table.csv").write_text("\n".join(["path,label,group", *rows]))
    sets = ["--known", fresh, "--unknown", unknown, "--compare", tmp_path / "table.csv"]
    best = json.loads(run("evaluate", gate_file, *sets, "--json").stdout)["comparison"][0]
    assert best["tpr"] is None
    assert best["unknown"][0]["auroc"]["value"] > 0.6


def test_refusals(gate_file, train, fresh, unknown, tmp_path):
    (tmp_path / "empty").mkdir()
    shutil.copy(gate_file, tmp_path / "gate")
    for options, phrase in [
        (["--known", train], "250 of the 250 images"),
        (["--known", unknown], "labels that the gate lacks"),
        (["--known", fresh, "--unknown", tmp_path / "empty"], "no usable images"),
        (["--known", fresh, "--unknown", fresh / "one"], "among the known images"),
        (["--known", fresh, "--unknown", unknown, "--compare", fresh], "fitted by --compare"),
        (["--known", fresh, "--compare", train], "add --unknown"),
        (
            ["--known", fresh, "--unknown", unknown, "--compare", train, "--outliers", train],
            "known images of",
        ),
        (["--known", fresh, "--unknown", files_in(unknown)[0]], "is one image"),
        (["--known", fresh, "--report", tmp_path / "gate"], "not an HTML file"),
    ]:
        assert_refused(run("evaluate", gate_file, *options), phrase)

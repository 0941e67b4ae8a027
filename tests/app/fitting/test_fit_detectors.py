import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

import oodgate
from oodgate import DataError, Gate
from oodgate.gate.file import read_gate
from oodgate_detectors import DETECTORS
from tests.helpers import (
    SMALL,
    SMALL_OPTIONS,
    accepted_share,
    assert_refused,
    files_in,
    run,
    write_digits,
)


@pytest.fixture(scope="module")
def outliers(tmp_path_factory):
    return write_digits(tmp_path_factory.mktemp("outliers"), 0, 30, [5, 6])


@pytest.fixture(scope="module")
def fresh_outputs(gate, fresh):
    futures = gate.pipeline.stream(files_in(fresh), lambda outputs: outputs)
    return [future.result() for future in futures]


@pytest.mark.parametrize("name", DETECTORS)
def test_each_detector_decides_from_its_file(name, train, outliers, fresh_outputs, tmp_path):
    options = {"detector": name, "outliers": outliers, "shrinkage": 0.7}
    fitted = oodgate.fit(train, tmp_path / "gate", **options, **SMALL).gate
    read = Gate(read_gate(tmp_path / "gate"), fitted.pipeline)
    verdicts = [read.verdict(outputs, fitted.thresholds.own) for outputs in fresh_outputs]
    before = fitted.verdict(fresh_outputs[0], fitted.thresholds.own)
    assert verdicts[0].score == pytest.approx(before.score, rel=1e-9)
    assert (verdicts[0].detector, verdicts[0].scores[name]) == (name, verdicts[0].score)
    assert {"mahalanobis++", "openmax"} <= verdicts[0].scores.keys()
    assert 0.89 <= accepted_share(verdicts) < 1
    assert f"detectors/{name}/shape" in load_file(tmp_path / "gate")


def test_near_unknowns_are_foretold_only_from_seven_classes_up(train, gate, outliers, tmp_path):
    report = oodgate.fit(train, detector="auto", **SMALL)
    assert report.gate.info.detector.name == "blend"
    assert "unreliable without 7 classes" in str(report)
    auto, plain = (accepted_share(g.classify_many(files_in(outliers))) for g in (report.gate, gate))
    assert auto <= plain + 0.1
    summary = str(oodgate.fit(write_digits(tmp_path, 0, 20, range(7)), detector="nan", **SMALL))
    for phrase in ("going by left-out classes", "sets get through", "try detector='auto'"):
        assert phrase in summary


def test_per_class_thresholds_hold_for_each_class_and_outlast_calibrate(
    train, val, fresh, tmp_path
):
    options = ["--per-class", "--option", "shrinkage=0.7", *SMALL_OPTIONS]
    assert "one for each class" in run("fit", train, "-o", tmp_path / "gate", *options).stdout
    tensors, fair = load_file(tmp_path / "gate"), Gate.load(tmp_path / "gate")
    verdicts = list(fair.classify_many(files_in(fresh)))
    for verdict in verdicts:
        own = tensors["calibration_classes"] == fair.info.labels.index(verdict.label)
        scores = np.sort(tensors["calibration_scores"][own])
        assert verdict.threshold == scores[1]
        assert verdict.p_value == (1 + (scores <= verdict.score).sum()) / (1 + len(scores))

    def weakest(found):
        return min(accepted_share(found[start : start + 70]) for start in range(0, 350, 70))

    assert weakest(verdicts) > 0.9
    assert "by class" in run("calibrate", tmp_path / "gate", val, "-o", tmp_path / "gate").stdout


def test_outliers_are_learned_without_letting_unrelated_images_in(train, outliers, photo, tmp_path):
    gate = oodgate.fit(train, outliers=outliers, **SMALL).gate
    crops = [photo.crop((x, 0, x + 200, 400)) for x in range(0, 400, 20)]
    assert gate.info.detector.name == "counterexamples"
    assert (
        accepted_share(gate.classify_many(files_in(write_digits(tmp_path, 30, 70, [5, 6])))) < 0.15
    )
    assert accepted_share(gate.classify_many([*crops, Image.new("RGB", (64, 64))])) == 0
    with pytest.raises(DataError, match="also among the known"):
        oodgate.fit(train, outliers=train / "one", **SMALL)


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (["--detector", "oracle"], "no detector 'oracle'"),
        (["--detector", "learned"], "--outliers"),
        (["--detector", "knn", "--option", "k"], "whole number"),
        (["--detector", "auto", "--option", "k=1"], "name it with --detector"),
    ],
)
def test_a_bad_recipe_is_refused_before_the_data_is_read(options, phrase):
    assert_refused(run("fit", "nowhere", *options), phrase)


def test_a_root_of_splits_and_a_table_of_groups(tmp_path):
    for split, start in [("train", 0), ("valid", 20), ("test", 40)]:
        write_digits(tmp_path / split, start, start + 20, [0, 1])
    report = oodgate.fit(tmp_path, **SMALL)
    assert report.gate.info.fit.images_per_class == [20, 20]
    assert "calibrated on the val split; the test split is not fitted" in str(report)
    rows = [
        f"{file},{file.parent.name},{file.parent.name}" for file in files_in(tmp_path / "train")
    ]
    (tmp_path / "table.csv").write_text("\n".join(["path,label,group", *rows]))
    with pytest.raises(DataError, match="one, zero are in one group"):
        oodgate.fit(tmp_path / "table.csv", **SMALL)


def test_groups_on_both_sides_of_a_split_are_named(tmp_path):
    files = files_in(write_digits(tmp_path, 0, 20, [0, 1]))
    rows = [
        f"{f},{f.parent.name},day{n % 3},{'val' if n % 2 else 'train'}" for n, f in enumerate(files)
    ]
    (tmp_path / "table.csv").write_text("\n".join(["path,label,group,split", *rows]))
    assert "day0, day1, day2 are also fitted" in str(oodgate.fit(tmp_path / "table.csv", **SMALL))


def test_classes_of_two_images_foretell_nothing(tmp_path):
    write_digits(write_digits(tmp_path, 0, 20, [0, 1]), 0, 2, [2, 3])
    assert "not estimated" in str(oodgate.fit(tmp_path, **SMALL))

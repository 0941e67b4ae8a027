"""Files of each format version, which every later release must read. Never regenerate them.

The gates hold a tiny ViT, trained on scikit-learn's copy of the UCI handwritten digits (Alpaydin
and Kaynak), from which the images also come.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file

from oodgate import Gate
from oodgate_detectors import DETECTORS

FOLDER = Path(__file__).parent / "v1"
VERDICTS = json.loads((FOLDER / "verdicts.json").read_text())


@pytest.mark.parametrize(
    ("version", "name"), [(1, "plain"), (1, "own-head"), (2, "tuned"), (2, "counterexamples")]
)
def test_a_gate_keeps_its_verdicts(version, name):
    folder = FOLDER.with_name(f"v{version}")
    gate = Gate.load(folder / f"{name}.safetensors", device="cpu")
    assert gate.info.format_version == version
    for image, expected in json.loads((folder / "verdicts.json").read_text())[name].items():
        found = gate.classify((folder.parent if "/" in image else folder) / image).model_dump()
        for field in ("label", "decision", "detector", "gate"):
            assert found[field] == expected[field]
        for field in ("score", "threshold", "confidence", "scores"):
            assert found[field] == pytest.approx(expected[field], rel=2e-3, abs=1e-3), field
        assert found["p_value"] == pytest.approx(expected["p_value"], abs=0.03)


def test_an_int8_gate_keeps_its_known_labels():
    """Its scores depend on the CPU's instructions."""
    gate = Gate.load(FOLDER / "int8.safetensors")
    for label in gate.info.labels:
        found, expected = gate.classify(FOLDER / f"{label}.png"), VERDICTS["int8"][f"{label}.png"]
        for field in ("label", "threshold", "gate"):
            assert getattr(found, field) == expected[field]


def test_each_detectors_arrays_keep_their_scores():
    tensors = load_file(FOLDER / "detectors.safetensors")
    with safe_open(FOLDER / "detectors.safetensors", "numpy") as file:
        exported = file.metadata()
    assert len(exported) == 27
    for name, options in exported.items():
        own = {key.partition("/")[2]: t for key, t in tensors.items() if key.startswith(f"{name}/")}
        scores = DETECTORS[name].rebuild(own, json.loads(options)).score(tensors["queries"])
        np.testing.assert_allclose(scores, tensors[f"scores/{name}"], rtol=1e-7, err_msg=name)

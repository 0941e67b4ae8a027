import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from oodgate import BackboneError, DataError, OodgateError, cache
from oodgate.backbone.lookup import find_backbone
from oodgate.datasets.dataset import read_dataset
from oodgate.features import extractor as features
from oodgate.features import feature_cache, mapped
from oodgate.features.extractor import Extractor
from oodgate.images.decode import decode
from oodgate.runtime.pipeline import Pipeline
from oodgate.runtime.start import start_pipeline
from tests.helpers import SMALL, encode, files_in, write_digits


class Counting:
    """A real runtime that counts the images it is given."""

    def __init__(self, runtime):
        self.__dict__.update(vars(runtime), inner=runtime, seen=[])

    def run(self, pixels):
        self.seen += list(pixels)
        return self.inner.run(pixels)


@pytest.fixture(scope="module")
def started():
    found = find_backbone(SMALL["backbone"], image_size=SMALL["image_size"])
    return found.backbone, start_pipeline(found, "cpu", "auto")[0].runtime


@pytest.fixture(autouse=True)
def folder(started, tmp_path, monkeypatch):
    monkeypatch.setenv("OODGATE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def data(tmp_path):
    return write_digits(tmp_path / "data", 0, 6, [0, 1])


@pytest.fixture
def extractor(started):
    def make(backbone=started[0], **changes):
        runtime = Counting(started[1])
        vars(runtime).update(changes)
        return Extractor(Pipeline(runtime, backbone.preprocessing), backbone)

    return make


@pytest.fixture
def extract(extractor, started):
    """Checks each row against the runtime itself, and gives how many had to be computed."""
    backbone, runtime = started

    def checked(data, *, logits=False, **changes):
        made = extractor(**changes)
        dataset = read_dataset(data) if hasattr(data, "glob") else data
        outputs = made.extract(dataset, logits=logits).outputs
        preprocessing = changes.get("backbone", backbone).preprocessing
        rows = [runtime.run(np.stack([decode(s.path, preprocessing)])) for s in dataset.samples]
        expected, expected_logits = map(np.concatenate, zip(*rows, strict=True))
        np.testing.assert_array_equal(outputs.features, expected)
        np.testing.assert_array_equal(outputs.logits, expected_logits[:, : 1000 * logits])
        return len(made.pipeline.runtime.seen)

    return checked


def test_only_new_images_are_computed_wherever_the_others_now_lie(extract, data):
    assert [extract(data), extract(data)] == [12, 0]
    (data / "zero").rename(data / "nought")
    write_digits(data, 0, 3, [5])
    assert [extract(data), extract(data)] == [3, 0]


def test_logits_are_kept_once_asked_for(extract, data, tmp_path):
    assert [extract(data, logits=wanted) for wanted in (False, True, True, False)] == [12, 12, 0, 0]
    other = write_digits(tmp_path / "other", 0, 2, [7])
    assert [extract(other, logits=True), extract(other)] == [2, 0]


def test_all_that_shapes_a_feature_is_in_the_key(extract, tmp_path, started, monkeypatch):
    data, backbone = write_digits(tmp_path / "data", 0, 1, [0]), started[0]

    def changed(part, **update):
        return replace(backbone, **{part: getattr(backbone, part).model_copy(update=update)})

    assert extract(data) == 1
    assert extract(data, backbone=changed("spec", name="an alias")) == 0
    assert extract(data, backbone=changed("spec", weights_digest="0")) == 1
    assert extract(data, backbone=changed("spec", arguments={"global_pool": "max"})) == 1
    assert extract(data, backbone=changed("preprocessing", crop_pct=0.5)) == 1
    assert extract(data, backbone=changed("preprocessing", white_level=4095)) == 1
    assert extract(data, dtype="fp16") == 1
    assert extract(data, name="torch on cuda") == 1
    monkeypatch.setattr(feature_cache, "DECODER_VERSION", 0)
    assert extract(data) == 1
    monkeypatch.setitem(feature_cache.library_versions(), "openvino", "1")
    assert extract(data) == 1


def test_images_in_memory_share_the_cache_and_may_repeat(extractor, data):
    known = extractor().extract(dataset := read_dataset(data), logits=False).outputs.features
    flat, first = encode(Image.new("RGB", (9, 9))), dataset.samples[0].path.read_bytes()
    for computed in (1, 0):
        made = extractor()
        rows = made.run(iter([flat, first, flat]), logits=False).features
        assert len(made.pipeline.runtime.seen) == computed
        np.testing.assert_array_equal(rows[1:], [known[0], rows[0]])


def test_a_file_that_changes_after_hashing_is_left_out_and_not_cached(extract, data, photo):
    dataset = read_dataset(data)
    path = dataset.samples[3].path
    before = path.read_bytes()
    photo.save(path)
    assert extract(dataset) == 11
    assert dataset.skipped == {"the file changed while it was in use": [path]}
    path.write_bytes(before)
    assert extract(data) == 1


DAMAGE = {
    "emptied": lambda content: b"",
    "cut short": lambda content: content[:-100],
    "a feature": lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:],
    "the type": lambda content: content.replace(b'"F32"', b'"I32"'),
    "a name": lambda content: content.replace(b"hashes", b"hasher"),
    "the hashes' type": lambda content: content.replace(b'"U64"', b'"C64"'),
    "zeroed": lambda content: bytes(len(content)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_computed_again(extract, data, folder, damage):
    extract(data)
    for entry in folder.glob("features/*"):
        entry.write_bytes(DAMAGE[damage](entry.read_bytes()))
    assert [extract(data), extract(data)] == [12, 0]


def test_a_folder_that_cannot_be_written_warns_once(extract, data, folder, caplog, monkeypatch):
    monkeypatch.setattr(features, "MOST_ENTRY_BYTES", 1)
    monkeypatch.setattr(mapped, "MOST_BYTES_IN_MEMORY", 0)
    folder.write_text("a file in the folder's place")
    assert extract(data) == 12
    assert caplog.text.count("OODGATE_CACHE_DIR") == 1


def test_the_last_of_the_disk_is_left_for_the_gate(extract, data, folder, caplog, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**29))
    assert extract(data) == 12
    assert "nearly full" in caplog.text
    assert not list(folder.glob("features/*"))


def test_the_entries_used_longest_ago_make_room(extract, tmp_path, folder, monkeypatch):
    monkeypatch.setattr(features, "LEAST_SECONDS", 60)
    monkeypatch.setenv("OODGATE_CACHE_SIZE", "10kB")
    a, b, c = (write_digits(tmp_path / str(digit), 0, 2, [digit]) for digit in range(3))
    assert [extract(data) for data in (a, b, a, c, a, c, b)] == [2, 2, 0, 2, 0, 0, 2]
    assert sum(entry.stat().st_size for entry in folder.glob("features/*")) <= 10_000


def test_size_zero_is_no_cache(extract, data, folder, monkeypatch):
    monkeypatch.setenv("OODGATE_CACHE_SIZE", "0")
    assert extract(data) == 12
    assert not folder.exists()
    monkeypatch.setenv("OODGATE_CACHE_SIZE", "plenty")
    with pytest.raises(OodgateError, match="OODGATE_CACHE_SIZE cannot be 'plenty'"):
        extract(data)


def test_clearing_spares_files_that_are_not_the_caches(extract, data, folder):
    extract(data)
    assert dict(cache.describe())["Features"].endswith("KiB")
    (folder / "models").mkdir()
    own = [folder / "features" / "mine.entry", folder / "models" / "pytorch_model.bin"]
    for file in own:
        file.write_text("the user's")
    assert cache.clear().endswith("KiB")
    assert sorted(folder.glob("*/*")) == own
    assert extract(data) == 12


@pytest.mark.parametrize("in_memory", [0, 2**30])
def test_rows_keep_the_datasets_order_around_gaps(extract, extractor, data, in_memory, monkeypatch):
    monkeypatch.setattr(mapped, "MOST_BYTES_IN_MEMORY", in_memory)
    monkeypatch.setattr(mapped, "ROWS_A_MOVE", 4)
    extractor().run([file.read_bytes() for file in files_in(data)[::3]], logits=True)
    files_in(data)[1].write_bytes(files_in(data)[1].read_bytes()[:40])
    assert extract(data, logits=True) == 7
    outputs = extractor().extract(read_dataset(data), logits=True).outputs
    assert isinstance(outputs.features, np.memmap) == (not in_memory)


def test_many_unreadable_files_are_an_error(extract, data):
    for file in files_in(data)[:3]:
        file.write_bytes(file.read_bytes()[:50])
    with pytest.raises(DataError, match=r"3 of the 12 images .* are unreadable"):
        extract(data)


def test_features_that_are_not_finite_are_never_cached(extractor, started, data, folder):
    def overflow(pixels):
        outputs = started[1].run(pixels)
        return outputs._replace(features=outputs.features + np.inf)

    with pytest.raises(BackboneError, match=r"\.png: its features are zero or not finite"):
        extractor(run=overflow).extract(read_dataset(data), logits=False)
    assert not folder.exists()

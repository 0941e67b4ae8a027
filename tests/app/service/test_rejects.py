import pytest

from oodgate import OodgateError
from oodgate.service.rejects import LEAST_FILE_BYTES, RejectStore
from tests.helpers import encode


def test_a_shared_folder_stays_under_its_cap_and_loses_nothing(tmp_path, photo, caplog):
    (tmp_path / "notes.txt").write_bytes(bytes(2 * LEAST_FILE_BYTES))
    for side in (8, 16):
        rejects = RejectStore(tmp_path, 5 * LEAST_FILE_BYTES)
        for extra in range(2):
            rejects.add(encode(photo.resize((side + extra, side))))
        rejects.flush()
    assert len(list(tmp_path.glob("*.png"))) == 3
    assert (tmp_path / "notes.txt").exists()
    assert "it is full" in caplog.text


def test_a_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OodgateError, match="OODGATE_REJECTS_DIR"):
        RejectStore(tmp_path / "file" / "rejects", 1)

import base64
import random

from oodgate.service.uploads.encoded import SLICE, from_base64


def test_base64_longer_than_one_slice():
    data = random.Random(0).randbytes(SLICE * 2 + 1)
    assert from_base64(base64.encodebytes(data).decode().replace("\n", "\r\n"))() == data

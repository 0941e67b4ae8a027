import base64
import json

import numpy as np
import pytest
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException

from tests.helpers import encode, files_in


@pytest.fixture
def triton(plain_server):
    with InferenceServerClient(plain_server.base_url.netloc.decode()) as client:
        yield client


@pytest.fixture
def images(fresh, photo):
    return [files_in(fresh)[0].read_bytes(), encode(photo, "JPEG")]


def tensor(images, binary=True, shape=(-1,)):
    elements = images if binary else [base64.b64encode(image) for image in images]
    array = np.array(elements, dtype=object).reshape(shape)
    return [InferInput("image", list(array.shape), "BYTES").set_data_from_numpy(array, binary)]


def test_health_and_metadata(triton, gate):
    assert triton.is_server_live()
    assert triton.is_server_ready()
    assert triton.is_model_ready("oodgate")
    assert triton.is_model_ready("oodgate", gate.info.gate)
    assert not triton.is_model_ready("oodgate", "1")
    assert not triton.is_model_ready("resnet")
    assert triton.get_server_metadata()["name"] == "oodgate"
    model = triton.get_model_metadata("oodgate")
    assert model["versions"] == [gate.info.gate]
    assert model["inputs"] == [{"name": "image", "datatype": "BYTES", "shape": [-1]}]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_infer_agrees_with_classify(triton, plain_server, images, binary, shape):
    expected = [plain_server.post("/classify?tpr=0.9", content=each).json() for each in images]
    inputs = tensor(images, binary, shape)
    result = triton.infer("oodgate", inputs, request_id="7", parameters={"tpr": 0.9})
    for name in ("label", "decision", "score", "threshold", "p_value", "confidence"):
        assert result.as_numpy(name).tolist() == [verdict[name] for verdict in expected]
    answer = result.get_response()
    assert (answer["id"], answer["model_version"]) == ("7", expected[0]["gate"])


def test_a_bad_image_fails_alone_in_the_outputs_asked_for(triton, gate, images):
    outputs = [InferRequestedOutput(name) for name in ("decision", "score", "error")]
    result = triton.infer("oodgate", tensor([b"junk", images[1]]), gate.info.gate, outputs)
    assert result.as_numpy("decision").tolist() == ["error", "reject"]
    assert np.isnan(result.as_numpy("score")).tolist() == [True, False]
    assert [bool(error) for error in result.as_numpy("error")] == [True, False]
    assert result.as_numpy("label") is None


def test_the_client_shows_each_error(triton, images):
    pixels = InferInput("image", [3], "FP32").set_data_from_numpy(np.zeros(3, np.float32))
    for model, inputs, options, phrase in [
        ("resnet", tensor(images), {}, "ask for 'oodgate'"),
        ("oodgate", tensor([b"junk"]), {}, "not a readable image"),
        ("oodgate", tensor([b"x"] * 21), {}, "at most 20"),
        ("oodgate", [pixels], {}, "one BYTES input"),
        ("oodgate", tensor(images), {"outputs": [InferRequestedOutput("x")]}, "choose from"),
        ("oodgate", tensor(images), {"parameters": {"tpr": 0.9999}}, "highest possible"),
        ("oodgate", tensor(images), {"request_compression_algorithm": "gzip"}, "compressed"),
    ]:
        with pytest.raises(InferenceServerException, match=phrase):
            triton.infer(model, inputs, **options)


@pytest.mark.parametrize(
    ("shape", "binary", "length", "phrase"),
    [
        ([2], b"\1\0\0\0x", None, "holds 1 images"),
        ([1], b"\xff\0\0\0x", None, "past the end"),
        ([1], b"\0\0", None, "past the end"),
        ([1], b"\1\0\0\0x", "9999", "Inference-Header"),
        ([1], b"\1\0\0\0x", "many", "Inference-Header"),
        ([0], b"", None, "holds 0 images"),
    ],
)
def test_lengths_that_disagree(plain_server, shape, binary, length, phrase):
    image = {"datatype": "BYTES", "shape": shape, "parameters": {"binary_data_size": len(binary)}}
    text = json.dumps({"inputs": [image]}).encode()
    headers = {"Inference-Header-Content-Length": length or str(len(text))}
    response = plain_server.post("/v2/models/oodgate/infer", content=text + binary, headers=headers)
    assert (response.status_code, phrase in response.json()["error"]) == (400, True)

"""Whatever happened to a gate file, reading gives the same gate or a GateError."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from oodgate import GateError
from oodgate.gate.file import example_gate_path, read_gate

seeded = settings(
    max_examples=120,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=9)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner) | st.dictionaries(st.just("name") | st.text(max_size=5), inner),
    max_leaves=5,
)
texts = values.map(json.dumps) | st.text() | st.sampled_from(["9" * 5000, "-1"])
DTYPES_BY_SIZE = [
    ["BOOL", "U8", "I8"],
    ["F16", "BF16", "I16"],
    ["F32", "I32", "U32"],
    ["F64", "I64", "U64", "C64"],
]


class Original:
    def __init__(self, scratch):
        self.scratch = scratch
        self.data = example_gate_path().read_bytes()
        self.info = read_gate(example_gate_path()).info
        self.header_end = 8 + int.from_bytes(self.data[:8], "little")

    def header(self):
        return json.loads(self.data[8 : self.header_end])

    def check_header(self, header):
        text = json.dumps(header).encode()
        self.check(len(text).to_bytes(8, "little") + text + self.data[self.header_end :])

    def check(self, data):
        self.scratch.write_bytes(data)
        try:
            assert read_gate(self.scratch).info == self.info
        except GateError as error:
            assert str(self.scratch) in str(error)
            assert "\n" not in str(error)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return Original(tmp_path_factory.mktemp("damaged") / "gate")


@seeded
@given(st.data())
def test_changed_bytes(original, data):
    start = data.draw(st.integers(0, original.header_end) | st.integers(0, len(original.data)))
    patch = data.draw(st.binary(max_size=8))
    removed = data.draw(st.sampled_from([len(patch), 0, 1, len(original.data)]))
    original.check(original.data[:start] + patch + original.data[start + removed :])


@settings(seeded, max_examples=300)
@given(st.data())
def test_changed_metadata(original, data):
    header = original.header()
    metadata = header["__metadata__"]
    name = data.draw(st.sampled_from(sorted(metadata)))
    del metadata[name]
    if (text := data.draw(st.none() | texts)) is not None:
        metadata[name] = text
    original.check_header(header)


@seeded
@given(st.data())
def test_changed_tensors(original, data):
    header = original.header()
    name = data.draw(st.sampled_from(sorted(header.keys() - {"__metadata__"})))
    tensor = header.pop(name)
    # Only of the same length, since safetensors itself refuses the rest.
    dtypes = next(group for group in DTYPES_BY_SIZE if tensor["dtype"] in group)
    tensor["dtype"] = data.draw(st.sampled_from(dtypes))
    shape = tensor["shape"]
    tensor["shape"] = data.draw(
        st.sampled_from([shape, shape[::-1], [1, *shape], shape + [1] * 70])
    )
    header[data.draw(st.just(name) | st.text(max_size=9))] = tensor
    original.check_header(header)


def test_deeply_nested_metadata(original):
    header = original.header()
    header["__metadata__"]["detector"] = "[" * 100_000
    original.check_header(header)


def test_a_type_that_numpy_lacks(original):
    header = original.header()
    header["probe_images/0"]["dtype"] = "F8_E4M3"
    original.check_header(header)

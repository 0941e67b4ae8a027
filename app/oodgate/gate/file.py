"""Reading and writing the gate file."""

import json
import os
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from oodgate.errors import GateError, first_line
from oodgate.files import check_folder, replacing
from oodgate.gate.content import FORMAT_VERSION, GateContent, SealedGate
from oodgate.gate.metadata import Metadata
from oodgate.options import argument
from oodgate.tensors import digest
from oodgate_detectors import DETECTORS

FORMAT = "oodgate"
# AttributeError is how safetensors reports a float type that NumPy lacks.
UNREADABLE = (
    SafetensorError,
    OSError,
    AttributeError,
    KeyError,
    RecursionError,
    TypeError,
    ValueError,
)


def example_gate_path() -> Path:
    """Find the example gate, which is inside the package in a wheel, and at a checkout's root."""
    package = Path(__file__).resolve().parents[1]
    root = package if (package / "artifacts").is_dir() else package.parents[1]
    return root / "artifacts" / "clothing.safetensors"


def read_gate(path: Path) -> SealedGate:
    if not path.is_file():
        raise GateError(f"there is no gate file at {path}: check the path, or run `oodgate fit`")
    if not os.access(path, os.R_OK):
        raise GateError(f"this user may not read {path}: change its permissions")
    try:
        # Not mapped: a copy over the file while it is read would kill the process.
        with safe_open(path, "numpy", backend="pread") as file:
            header = file.metadata() or {}
            _check_header(path, header)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        texts = {name: header[name] for name in Metadata.model_fields}
        if digest(tensors, texts) != header["checksum"]:
            raise ValueError("its checksum does not match")
        return SealedGate(GateContent.parse(tensors, texts), header["checksum"], path.absolute())
    except UNREADABLE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise GateError(
            f"{path} is damaged or is not a gate ({cause}): copy it again, or run `oodgate fit`"
        ) from error


def _check_header(path: Path, header: dict[str, str]) -> None:
    if header.get("format") != FORMAT:
        raise GateError(f"{path} is a safetensors file but not a gate: make one with `oodgate fit`")
    if (version := int(header["format_version"])) > FORMAT_VERSION:
        raise GateError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}: upgrade oodgate"
        )
    if (detector := json.loads(header["detector"])["name"]) not in DETECTORS:
        raise GateError(f"{path} uses the unknown detector {detector!r}: upgrade oodgate")


def check_writable(path: Path) -> None:
    """Refuse a bad destination before the work, and never replace what is not a gate."""
    if path.exists() and not (path.is_file() and _is_replaceable(path)):
        raise GateError(
            f"{path} exists and is not a gate: choose another name with {argument('output')}"
        )
    check_folder(path, "output", GateError)


def _is_replaceable(path: Path) -> bool:
    try:
        with safe_open(path, "numpy") as file:
            return (file.metadata() or {}).get("format") == FORMAT
    except SafetensorError:
        # A damaged gate, or the empty file that mktemp leaves.
        return path.suffix == ".safetensors" or not path.stat().st_size


def write_gate(gate: SealedGate, path: Path) -> None:
    header = {
        "format": FORMAT,
        "format_version": str(gate.info.format_version),
        "checksum": gate.checksum,
    }
    data = save(gate.content.tensors(), header | gate.content.texts())
    try:
        with replacing(path) as temporary, temporary.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise GateError(
            f"cannot write {path} ({error.strerror}): choose another place with "
            f"{argument('output')}"
        ) from error

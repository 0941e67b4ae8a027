"""The ways in which Roboflow and Label Studio write file names and labels."""

import json
import re
import unicodedata
from collections import defaultdict
from contextlib import suppress
from pathlib import Path, PurePath
from urllib.parse import unquote, unquote_plus

from oodgate.datasets.folders import image_files

ROBOFLOW_TABLE = "_classes.csv"
HUGGING_FACE_TABLE = "metadata.csv"
# A photo that was exported, uploaded and exported again has two hashes.
ROBOFLOW_NAME = re.compile(r"(.+?)(\.rf\.\w+)+\.\w+")
ROBOFLOW_NO_CLASS = re.compile("unlabell?ed", re.IGNORECASE)
# A spreadsheet or pandas may have saved the table again.
ONE_HOT_CELLS = {"1": True, "1.0": True, "0": False, "0.0": False, "": False}

LABEL_STUDIO_HEADINGS = frozenset({"annotationid", "choice"})
LABEL_STUDIO_URL = re.compile(r"/data/(upload|local-files)\b|[a-z][a-z0-9-]+://")
LOCAL_FILES_QUERY = re.compile(r"/data/local-files/?\?d=(.*)")
UPLOAD_PREFIX = re.compile("^[0-9a-f]{8}-")


def original_name(path: PurePath) -> str | None:
    """Return `x_jpg` for Roboflow's `x_jpg.rf.<hash>.jpg`, and None for any other name.

    The augmented versions of one photo share this name. So do different photos that were
    uploaded under the same file name.
    """
    match = ROBOFLOW_NAME.fullmatch(path.name)
    return match[1] if match else None


def label_studio_choices(cell: str) -> list[str] | None:
    """Return the classes in a cell, or None if it holds regions or another kind of annotation.

    Label Studio writes a single choice as plain text, and everything else as JSON.
    """
    if not re.match(r"""\{["']|\[[{"'\]]""", cell):
        return [cell] if cell else []
    with suppress(ValueError, RecursionError):
        match json.loads(cell):
            case {"choices": [*choices]} | [*choices] if all(isinstance(c, str) for c in choices):
                return choices
    return None


def path_in_url(url: str) -> str:
    """Return the decoded path of the image that a Label Studio address stands for."""
    if query := LOCAL_FILES_QUERY.search(url):
        path = unquote_plus(query[1])
    else:
        path = unquote(url.partition("?")[0].split("://")[-1])
    return path.replace("\\", "/").lstrip("/")


class ImageIndex:
    """The images below a folder, looked up by the name that Label Studio has for them."""

    def __init__(self, folder: Path) -> None:
        self._named: defaultdict[str, list[Path]] = defaultdict(list)
        self._named_after_prefix: defaultdict[str, list[Path]] = defaultdict(list)
        for path in image_files(folder):
            name = _as_uploaded(path.name)
            self._named[name].append(path)
            if UPLOAD_PREFIX.match(name):
                self._named_after_prefix[UPLOAD_PREFIX.sub("", name)].append(path)

    def matches(self, wanted: PurePath) -> list[Path]:
        """Return the images that fit equally well. Either name may lack the upload's prefix."""
        name = _as_uploaded(wanted.name)
        found = (
            self._named.get(name)
            or self._named.get(UPLOAD_PREFIX.sub("", name))
            or self._named_after_prefix.get(name, [])
        )
        # Among namesakes, those whose folders also agree are the better fit.
        for depth in range(2, len(wanted.parts) + 1):
            folders = wanted.parts[-depth:-1]
            found = [path for path in found if path.parts[-depth:-1] == folders] or found
        return found


def _as_uploaded(name: str) -> str:
    """Change a name as Django does on upload: `my cat (1).jpg` becomes `my_cat_1.jpg`."""
    return re.sub(r"[^-\w.]", "", unicodedata.normalize("NFC", name).replace(" ", "_"))

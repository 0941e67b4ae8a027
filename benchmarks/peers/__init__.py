"""What a user could assemble instead: classifiers with no gate, which share no code with ours."""

import os
from typing import Any

import numpy as np
import pillow_heif
from numpy.typing import NDArray

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
pillow_heif.register_heif_opener()


def answer(logits: NDArray[np.float32]) -> dict[str, Any]:
    return {
        "label": int(logits.argmax()),
        "confidence": 1 / float(np.exp(logits - logits.max()).sum()),
    }

"""A backbone quantised to 8 bits. Its `weights` are a whole OpenVINO model."""

import io
import logging
import os
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import openvino as ov

from oodgate.backbone.spec import Backbone
from oodgate.errors import BackboneError, first_line
from oodgate.images.decode import Pixels
from oodgate.runtime.openvino_runtime import OpenVinoRuntime, core, cpu_float_types
from oodgate.tensors import Tensors, digest

GRAPH, WEIGHTS = "int8/graph.xml", "int8/weights.bin"
# The share of an activation's range that moves into the weights. NNCF's 0.95 blurs the features.
SMOOTHING = 0.5


def quantise(model: Any, images: Sequence[Pixels]) -> Tensors:
    """The images set each layer's range. Only those ranges are kept of them."""
    # NNCF reports usage unless told not to before its import.
    os.environ["NNCF_CI"] = "1"
    # It imports a part of torch that remarks on a missing CUDA compiler.
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)
    # NNCF draws its progress among our results, and warns of its own dependencies.
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        import nncf

        nncf.disable_logging()
        quantised = nncf.quantize(
            model,
            nncf.Dataset([image[None] for image in images]),
            subset_size=len(images),
            # It leaves norms and sums in float, which suits convolutional networks too.
            model_type=nncf.ModelType.TRANSFORMER,
            advanced_parameters=nncf.AdvancedQuantizationParameters(
                smooth_quant_alphas=nncf.AdvancedSmoothQuantParameters(matmul=SMOOTHING),
                # A gate is fitted through the model, and absorbs a constant offset.
                disable_bias_correction=True,
            ),
        )
    with TemporaryDirectory() as folder:
        files = {GRAPH: Path(folder, "model.xml"), WEIGHTS: Path(folder, "model.bin")}
        ov.serialize(quantised, *files.values())
        return {name: np.fromfile(file, np.uint8) for name, file in files.items()}


def as_int8(backbone: Backbone, model: Tensors) -> Backbone:
    """With no repository, a gate has to carry the model."""
    changes = {"int8": True, "repository": None, "weights_digest": digest(model)}
    return Backbone(backbone.spec.model_copy(update=changes), backbone.preprocessing, model)


def int8_runtime(backbone: Backbone) -> OpenVinoRuntime:
    files = backbone.weights or {}
    try:
        model = core().read_model(files[GRAPH].tobytes(), files[WEIGHTS].tobytes())
        # The layers between the quantised ones run in this float type.
        runtime = OpenVinoRuntime(model, cpu_float_types()[0])
    except (KeyError, RuntimeError) as error:
        raise BackboneError(
            f"OpenVINO cannot run the gate's int8 model ({first_line(error)}): "
            "upgrade openvino, or fit the gate again here"
        ) from error
    runtime.dtype = "int8"
    return runtime

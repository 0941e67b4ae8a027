"""A backbone quantised to 8 bits. Its `weights` are a whole OpenVINO model."""

import io
import logging
import os
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

from oodgate.backbone.spec import Backbone
from oodgate.errors import BackboneError, first_line
from oodgate.images.decode import Pixels
from oodgate.runtime.openvino_runtime import (
    OpenVinoRuntime,
    cpu_float_types,
    model_from_tensors,
    model_to_tensors,
)
from oodgate.tensors import Tensors, digest, with_prefix

PREFIX = "int8/"
# The share of an activation's range that moves into the weights. NNCF's 0.95 blurs the features.
SMOOTHING = 0.5


def quantise(model: Any, images: Sequence[Pixels]) -> Tensors:
    """Quantise a model. The images set each layer's range, and nothing else of them is kept."""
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
    return {PREFIX + name: file for name, file in model_to_tensors(quantised).items()}


def as_int8(backbone: Backbone, model: Tensors) -> Backbone:
    """Replace the weights by a quantised model, which the gate then has to carry."""
    changes = {"int8": True, "repository": None, "weights_digest": digest(model)}
    return Backbone(backbone.spec.model_copy(update=changes), backbone.preprocessing, model)


def int8_runtime(backbone: Backbone) -> OpenVinoRuntime:
    try:
        model = model_from_tensors(with_prefix(PREFIX, backbone.weights or {}))
        # The layers between the quantised ones run in this float type.
        runtime = OpenVinoRuntime(model, cpu_float_types()[0])
    except (KeyError, RuntimeError) as error:
        raise BackboneError(
            f"OpenVINO cannot run the gate's int8 model ({first_line(error)}): "
            "upgrade openvino, or fit the gate again here"
        ) from error
    runtime.dtype = "int8"
    return runtime

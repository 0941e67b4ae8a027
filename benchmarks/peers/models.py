"""The peers' two ways from a file to logits. Run it to convert a backbone for OpenVINO."""

import json
import sys
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image


class Timm:
    """As timm's documentation has it."""

    def __init__(self, backbone: str, device: str = "cpu", half: bool = False) -> None:
        import timm
        import torch

        self.device = device
        self.dtype = torch.float32
        if half:
            self.dtype = torch.bfloat16 if device == "cpu" else torch.float16
        self.model = timm.create_model(backbone, pretrained=True).eval().to(device, self.dtype)
        self.config = timm.data.resolve_model_data_config(self.model)
        self.transform = timm.data.create_transform(**self.config)

    def read(self, file: IO[bytes] | Path) -> Any:
        return self.transform(Image.open(file).convert("RGB"))

    def run(self, images: Any) -> Any:
        """A list of images, or a batch of them."""
        import torch

        batch = torch.stack(images) if isinstance(images, list) else images
        with torch.inference_mode():
            return self.model(batch.to(self.device, self.dtype)).float().cpu().numpy()


class OpenVino:
    """Converted beforehand, normalising inside the model, and with no torch in the server."""

    def __init__(self, graph: str, threads: int) -> None:
        import openvino as ov

        self.config = json.loads(Path(graph).with_suffix(".json").read_text())
        # The precision is left to OpenVINO, which takes bf16 where the CPU has it.
        settings = {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
        self.model = ov.Core().compile_model(graph, "CPU", settings)

    def read(self, file: IO[bytes]) -> Any:
        image, side = Image.open(file).convert("RGB"), self.config["input_size"][1]
        half = min(image.size) * self.config["crop_pct"] / 2
        x, y = image.width / 2, image.height / 2
        resample = Image.Resampling[self.config["interpolation"].upper()]
        return image.resize((side, side), resample, (x - half, y - half, x + half, y + half))

    def run(self, images: list[Any]) -> Any:
        return [self.model(np.asarray(image)[None])[0][0] for image in images]


def convert(backbone: str, graph: Path) -> None:
    import openvino as ov
    import torch

    source = Timm(backbone)
    shape = (1, *source.config["input_size"])
    model = ov.convert_model(source.model, example_input=torch.zeros(shape), input=[shape])
    steps = ov.preprocess.PrePostProcessor(model)
    steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    mean, std = ([255 * value for value in source.config[key]] for key in ("mean", "std"))
    steps.input().preprocess().convert_element_type(ov.Type.f32).mean(mean).scale(std)
    ov.save_model(steps.build(), graph, compress_to_fp16=False)
    graph.with_suffix(".json").write_text(json.dumps(source.config))


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]))

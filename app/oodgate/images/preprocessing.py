"""The resize and crop that a backbone expects, as data, with timm's exact geometry."""

import math
from typing import Annotated, Literal, TypeAlias

from PIL import Image
from pydantic import BaseModel, ConfigDict, Field

from oodgate.options import Crop

Size: TypeAlias = tuple[int, int]
Side: TypeAlias = Annotated[int, Field(ge=1, le=4096)]
WhiteLevel: TypeAlias = Literal[255, 1023, 4095, 16383, 65535]

# Past this many times the crop's area, resizing what the crop discards would waste memory.
MOST_RESIZED_AREA = 8


class Preprocessing(BaseModel):
    model_config = ConfigDict(frozen=True)

    width: Side
    height: Side
    crop_pct: float = Field(gt=0)
    crop_mode: Crop
    interpolation: Literal["nearest", "bilinear", "bicubic", "box", "hamming", "lanczos"]
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    # White in the 16-bit files that were fitted. Without it, each such image is judged alone.
    white_level: WhiteLevel | None = None

    def resized_size(self, size: Size) -> Size:
        """The size to which an upright image is scaled before its centre is cut out."""
        width, height = size
        across, down = (math.floor(side / self.crop_pct) for side in (self.width, self.height))
        if self.crop_mode == "squash":
            return across, down
        if self.crop_mode == "center" and across == down:
            # torchvision rounds the longer side down here; timm's own resize rounds to nearest.
            return across * width // min(size), down * height // min(size)
        ratio = (max if self.crop_mode == "border" else min)(width / across, height / down)
        return max(1, round(width / ratio)), max(1, round(height / ratio))

    def resize(self, image: Image.Image, size: Size) -> Image.Image:
        """Scale to `size`, and cut off what lies outside the central crop."""
        resample = Image.Resampling[self.interpolation.upper()]
        kept = min(size[0], self.width), min(size[1], self.height)
        left, top = round((size[0] - kept[0]) / 2), round((size[1] - kept[1]) / 2)
        right, bottom = left + kept[0], top + kept[1]
        if size[0] * size[1] <= MOST_RESIZED_AREA * self.width * self.height:
            # Not `crop`, which would apply the host program's limit on pixels.
            centre = Image.new(image.mode, kept, None)
            centre.paste(image.resize(size, resample), (-left, -top))
            return centre
        x, y = image.width / size[0], image.height / size[1]
        box = left * x, top * y, min(right * x, image.width), min(bottom * y, image.height)
        return image.resize(kept, resample, box)

    def pad(self, image: Image.Image) -> Image.Image:
        """Centre an RGB image that is smaller than the input on the mean colour."""
        if image.size == (self.width, self.height):
            return image
        fill = tuple(round(255 * value) for value in self.mean)
        canvas = Image.new("RGB", (self.width, self.height), fill)
        canvas.paste(image, ((self.width - image.width) // 2, (self.height - image.height) // 2))
        return canvas

"""Copies of fitted images with an everyday fault, from which a gate learns to tolerate it."""

import io

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from oodgate.images.decode import Pixels, decode, open_upright
from oodgate.images.preprocessing import Preprocessing

# XORed with a file's hash, to name its copy in the cache. Change it whenever the faults change.
DEGRADED_KEY = 0x9E3779B97F4A7C01


def degraded_pixels(content: bytes, seed: int, preprocessing: Preprocessing) -> Pixels:
    """Decode a file with one seeded fault: blur, JPEG loss, wrong exposure, noise or few pixels."""
    random = np.random.default_rng(seed)
    side = 2 * max(preprocessing.width, preprocessing.height)
    image = open_upright(content, preprocessing, side, by=min)
    match random.choice(["blur", "blur", "jpeg", "jpeg", "exposure", "noise", "small"]):
        case "blur":
            radius = random.uniform(0.004, 0.014) * min(image.size)
            image = image.filter(ImageFilter.GaussianBlur(radius))
        case "jpeg":
            image.save(file := io.BytesIO(), "JPEG", quality=int(random.integers(10, 40)))
            return decode(file.getvalue(), preprocessing)
        case "exposure":
            gain = random.uniform(0.4, 0.8) if random.random() < 0.5 else random.uniform(1.2, 1.5)
            image = ImageEnhance.Brightness(image).enhance(gain)
        case "noise":
            noise = random.normal(0, random.uniform(3, 12), (image.height, image.width, 3))
            image = Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))
        case _:
            scale = random.uniform(0.35, 0.7)
            image = image.resize((1 + int(scale * image.width), 1 + int(scale * image.height)))
    return decode(image, preprocessing)

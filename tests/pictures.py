"""Photo-like classes that are drawn from a seed, where digits have too few pixels to tell apart."""

import numpy as np
from PIL import Image, ImageDraw


def scene(kind, seed):
    """Shapes of one kind on a cloudy ground."""
    random = np.random.default_rng([kind, seed])
    clouds = Image.fromarray(random.integers(60, 200, (6, 8, 3), np.uint8))
    image = clouds.resize((160, 120), Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(image)
    for _ in range(9):
        corner, colour = random.random(2) * (130, 90), tuple(random.integers(0, 256, 3).tolist())
        box = [*corner, *(corner + random.uniform(15, 45, 2))]
        [draw.rectangle, draw.ellipse][kind](box, fill=colour)
    return image


def write_scenes(root, seeds, change=lambda image, seed: image, suffix="png"):
    for kind, name in enumerate(["boxes", "discs"]):
        (root / name).mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            change(scene(kind, seed), seed).save(root / name / f"{seed}.{suffix}")
    return root

"""A photograph of the size that a phone takes."""

import io

import numpy as np
from PIL import Image


def phone_photograph():
    """A grainy 12-megapixel JPEG of about 4 MB, with skin of the colour (200, 150, 120) on a blue sheet."""
    pixels = np.full((3000, 4000, 3), (84, 124, 184), np.uint8)
    pixels[600:2400, 800:3200] = (194, 144, 114)
    pixels += np.random.default_rng(0).integers(0, 13, (3000, 4000, 1), np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=92)
    return file.getvalue()

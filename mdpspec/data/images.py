"""The pixels of a PNG or BMP image."""

import io
import struct

import numpy as np

from mdpspec.support.arrays import Array
from mdpspec.support.diagnostics import error
from mdpspec.support.limits import require_within

LEAST_OPACITY = 255 - 32  # As far from opaque as a channel may be from its mark.


def read_pixels(path: str, content: bytes) -> Array:
    """Rows x columns of colours, each `red + 256 * green + 65536 * blue`."""
    try:
        pixels = _rgba(path, content)
    except (OSError, SyntaxError, ValueError, EOFError, IndexError, struct.error) as problem:
        raise error(f"the image is damaged: {problem}", path) from None
    # What shows through depends on the viewer, and the colour stored beneath is arbitrary.
    clear = pixels[..., 3] < LEAST_OPACITY
    if clear.any():
        row, column = divmod(int(clear.argmax()), clear.shape[1])
        message = f"the pixel at row {row}, column {column} is transparent, so it has no colour"
        raise error(message, path, "fill the background, or save the image without transparency")
    colours: Array = pixels.view("<u4")[..., 0] & 0xFFFFFF
    return colours


def _rgba(path: str, content: bytes) -> Array:
    from PIL.BmpImagePlugin import BmpImageFile
    from PIL.PngImagePlugin import PngImageFile

    if not content.startswith((b"\x89PNG", b"BM")):
        raise error("this is not a PNG or BMP image", path, "save it as PNG, a pixel for each cell")
    # These read only the header, and leave the size to our own limit.
    image = (BmpImageFile if content.startswith(b"BM") else PngImageFile)(io.BytesIO(content))
    require_within("cells", image.width * image.height, "the image has {} pixels", path)
    if image.mode in ("I", "I;16"):  # Pillow would clip 16-bit greys rather than scale them.
        deep = np.asarray(image)
        grey = (deep >> 8).astype(np.uint8)
        opacity = np.uint8(255) * (deep != image.info.get("transparency", -1))
        return np.stack([grey, grey, grey, opacity], axis=-1)
    return np.asarray(image.convert("RGBA"))

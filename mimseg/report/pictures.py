"""Pictures as text, so that the page holds its own."""

import base64
import io

from PIL import Image


def picture_uri(picture: Image.Image, kind: str) -> str:
    """Encode a picture as a "jpeg" or "png" data URI."""
    picture.save(buffer := io.BytesIO(), kind, optimize=True)
    return data_uri(buffer, kind)


def data_uri(buffer: io.BytesIO, kind: str) -> str:
    """Return the data URI of a picture's file."""
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"

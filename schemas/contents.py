"""What a bytes value holds, where no schema says."""

from shardwright.formats.images import codecs as image_codecs
from shardwright.formats.images.codecs import ImageHeader


def readable_text(data: bytes) -> str | None:
    """The text, if the bytes are UTF-8 with nothing but printable characters and white space."""
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return None
    return text if "".join(text.split()).isprintable() else None


def image_header(data: bytes) -> ImageHeader | None:
    """The header, if the bytes start as a JPEG or a PNG does. Raises ValueError if they do not end as one."""
    match image_codecs.image_format(data):
        case "JPEG":
            return image_codecs.jpeg_header(data)
        case "PNG":
            return image_codecs.png_header(data)
    return None

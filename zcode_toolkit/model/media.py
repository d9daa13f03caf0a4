"""What an image is, read from its bytes: DSH checks the type and the size of each one."""

from __future__ import annotations

import struct
from typing import NamedTuple

from zcode_toolkit.model.conversation import Media


class Picture(NamedTuple):
    mime: str
    width: int
    height: int


def placeholder(media: Media) -> str:
    return f"[Attached {media.mime}: {media.name or 'unnamed'}]"


def picture(data: bytes) -> Picture | None:
    """None unless this is a PNG, GIF, WebP or JPEG that is not cut short."""
    found = None
    try:
        if data.startswith(b"\x89PNG\r\n\x1a\n") and b"IEND" in data:
            found = Picture("image/png", *struct.unpack_from(">II", data, 16))
        elif data.startswith((b"GIF87a", b"GIF89a")) and data.rstrip(b"\0").endswith(b";"):
            found = Picture("image/gif", *struct.unpack_from("<HH", data, 6))
        elif data[:4] == b"RIFF" and data[8:12] == b"WEBP" and struct.unpack_from("<I", data, 4)[0] + 8 <= len(data):
            found = Picture("image/webp", *_webp_size(data))
        elif data.startswith(b"\xff\xd8") and b"\xff\xd9" in data:
            found = Picture("image/jpeg", *_jpeg_size(data))
    except (struct.error, IndexError):
        return None
    return found if found and found.width and found.height else None


def _webp_size(data: bytes) -> tuple[int, int]:
    kind = data[12:16]
    if kind == b"VP8X":
        return int.from_bytes(data[24:27], "little") + 1, int.from_bytes(data[27:30], "little") + 1
    if kind == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    width, height = struct.unpack_from("<HH", data, 26)
    return width & 0x3FFF, height & 0x3FFF


def _jpeg_size(data: bytes) -> tuple[int, int]:
    at, turned = 2, False
    while data[at] == 0xFF:
        marker = data[at + 1]
        if marker == 0xFF:
            at += 1
            continue
        (length,) = struct.unpack_from(">H", data, at + 2)
        if marker == 0xE1 and data[at + 4 : at + 10] == b"Exif\0\0":
            turned = _orientation(data[at + 10 : at + 2 + length]) in (5, 6, 7, 8)
        if 0xC0 <= marker <= 0xCF and marker not in (0xC4, 0xC8, 0xCC):
            height, width = struct.unpack_from(">HH", data, at + 5)
            return (height, width) if turned else (width, height)
        at += 2 + length
    return 0, 0


def _orientation(tiff: bytes) -> int:
    order = "<" if tiff[:2] == b"II" else ">"
    (table,) = struct.unpack_from(order + "I", tiff, 4)
    for index in range(struct.unpack_from(order + "H", tiff, table)[0]):
        tag, _, _, value = struct.unpack_from(order + "HHIH", tiff, table + 2 + 12 * index)
        if tag == 0x0112:
            return int(value)
    return 1

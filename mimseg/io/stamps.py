"""Where each type of file has room for a line of text that other programs pass over.

The text always goes at the end, just before the bytes that close the file. So it is added without
rewriting the file, whichever library wrote that, and found without parsing it.
"""

import struct
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

KEY = "mimseg"


class Slot(NamedTuple):
    """A place for text: the bytes that close the file, and how to wrap what goes before them."""

    closing: bytes
    wrap: Callable[[bytes], bytes]

    def ending(self, text: bytes) -> bytes:
        """Return the end of a file that carries `text`, which must need no escaping."""
        return self.wrap(text) + self.closing


def _png_chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def _protobuf_field(number: int, data: bytes) -> bytes:
    return bytes([number << 3 | 2, len(data) & 127 | 128, len(data) >> 7]) + data


def _onnx_property(text: bytes) -> bytes:
    """Encode one more entry of ``metadata_props``, with a JSON string as its value."""
    return _protobuf_field(14, _protobuf_field(1, _KEY) + _protobuf_field(2, b'"%b"' % text))


def _json_member(text: bytes) -> bytes:
    return b', "%b": "%b"' % (_KEY, text)


_KEY = KEY.encode()
_SLOTS = {
    (".png",): [Slot(_png_chunk(b"IEND", b""), lambda t: _png_chunk(b"tEXt", _KEY + b"\0" + t))],
    (".jpg", ".jpeg"): [Slot(b"\xff\xd9", lambda t: struct.pack(">HH", 0xFFFE, len(t) + 2) + t)],
    # A member of the outermost object, or of the last object in a list.
    (".json",): [Slot(closing, _json_member) for closing in (b"}", b"}\n", b"}]")],
    (".html", ".htm", ".svg", ".xml"): [Slot(b"", lambda t: b"<!-- %b -->\n" % t)],
    (".pdf",): [Slot(b"", lambda t: b"%% %b\n" % t)],
    (".mp4",): [Slot(b"", lambda t: struct.pack(">I", len(t) + 8) + b"free" + t)],
    (".onnx",): [Slot(b"", _onnx_property)],
    (".tif", ".tiff"): [Slot(b"", lambda t: t)],  # no offset in the file points there
}


def slot_for(path: Path, tail: bytes) -> Slot | None:
    """Return the slot in a file, given its name and its last bytes; None if it has no room."""
    slots = next((s for suffixes, s in _SLOTS.items() if path.suffix.lower() in suffixes), [])
    slot = next((slot for slot in slots if tail.endswith(slot.closing)), None)
    if slot and slot.wrap is _json_member and tail.endswith(b"{" + slot.closing):
        return None  # in an empty object, the comma would have nothing to follow
    return slot

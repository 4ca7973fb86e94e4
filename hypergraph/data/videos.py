"""Video files in and out, a frame at a time, as a player shows them."""

from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mimseg.runtime.extras import require

type Image = NDArray[np.uint8]
SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".mts", ".ts", ".wmv")
DEFAULT_RATE = Fraction(25)
TICK = Fraction(1, 90_000)  # of the times in a written video, in seconds
# Codes for colour matrices, primaries and transfer curves, from ITU-T H.273.
BT709, UNSPECIFIED, HDR_CURVES = 1, 2, (16, 18)


class Probe(NamedTuple):
    """The time of each frame in seconds, their mean rate, and their upright shape as stored."""

    times: list[Fraction]
    rate: Fraction
    stored_shape: tuple[int, ...]


@contextmanager
def _stream(path: Path) -> Iterator[Any]:
    av = require("av", "video")
    # Cameras write titles in any encoding. From release 19, PyAV allows for that by itself.
    lenient = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
    try:
        # A file object keeps FFmpeg from reading the name as a URL.
        with (
            path.open("rb") as file,
            av.open(file, container_options={"protocol_whitelist": "file"}, **lenient) as video,
        ):
            stream = video.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise ValueError(f"{path} holds no video that can be decoded.")
            stream.codec_context.thread_type = "AUTO"
            yield stream
    except av.FFmpegError as error:
        raise ValueError(f"Cannot read the video {path}: {error.strerror}.") from error


def _fraction(ratio: Any, default: Fraction) -> Fraction:
    return Fraction(ratio.numerator, ratio.denominator) if ratio else default


def probe(path: Path) -> Probe:
    """Decode a whole video to count and time its frames, since headers can be wrong."""
    times: list[Fraction] = []
    shape: tuple[int, ...] = ()
    with _stream(path) as stream:
        rate, last = _fraction(stream.average_rate, DEFAULT_RATE), None
        tick = _fraction(stream.time_base, TICK)
        for frame in stream.container.decode(stream):
            # Timestamps can be missing, and start again where two recordings were joined.
            ticks = 0 if None in (frame.pts, last) else frame.pts - last
            step, last = ticks * tick if ticks > 0 else 1 / rate, frame.pts
            times.append(times[-1] + step if times else Fraction(0))
            shape = shape or _upright(np.empty((frame.height, frame.width)), frame).shape
    return Probe(times, rate, shape)


def read_video(path: Path, wanted: Container[int] | None = None) -> Iterator[Image]:
    """Yield all frames, or those with the `wanted` numbers, as (H, W, 3) RGB."""
    # One converter for all frames: it takes seconds to build the table that tone-maps HDR.
    converter = require("av.video.reformatter", "video").VideoReformatter()
    with _stream(path) as stream:
        pixel_width = _fraction(stream.sample_aspect_ratio, Fraction(1))
        if not 1 / 8 <= pixel_width <= 8:
            raise ValueError(f"{path}: its pixels claim to be {pixel_width} times as wide as high.")
        for number, frame in enumerate(stream.container.decode(stream)):
            if wanted is None or number in wanted:
                width = max(round(frame.width * pixel_width), 1)
                rgb = converter.reformat(frame, width, format="rgb24", **_colour_options(frame))
                yield np.ascontiguousarray(_upright(rgb.to_ndarray(), frame))


def _colour_options(frame: Any) -> dict[str, Any]:
    if frame.color_trc in HDR_CURVES:
        return {"dst_color_trc": BT709, "dst_color_primaries": BT709}
    # Players take untagged HD for BT.709, where FFmpeg would assume BT.601.
    if frame.colorspace == UNSPECIFIED and (frame.width >= 1280 or frame.height > 576):
        return {"src_colorspace": "ITU709"}
    return {}


def _upright(image: NDArray[Any], frame: Any) -> NDArray[Any]:
    """Apply a frame's display matrix, which sends (x, y) to (a x + c y, b x + d y)."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return image
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5]
    if abs(b) > abs(a):
        image, a, d = image.swapaxes(0, 1), c, b
    return image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


@contextmanager
def write_video(path: Path, rate: Fraction) -> Iterator[Callable[[Image, Fraction], None]]:
    """Yield a function that appends an RGB frame to an MP4 file, at a time in seconds.

    All frames take the size of the first, and the last is shown for ``1 / rate`` seconds.
    """
    av = require("av", "video")
    with path.open("wb") as file, av.open(file, "w", "mp4") as video:
        # With B-frames, the length of a video with uneven frame times is stored wrongly.
        stream = video.add_stream("h264", rate=rate, options={"crf": "20", "bf": "0"})
        codec = stream.codec_context
        codec.time_base = TICK
        codec.colorspace = codec.color_primaries = codec.color_trc = BT709
        codec.color_range = limited = av.video.reformatter.ColorRange.MPEG

        def encode(frame: Any) -> None:
            for packet in stream.encode(frame):
                packet.duration = round(1 / rate / TICK)
                video.mux(packet)

        def append(image: Image, time: Fraction) -> None:
            if not codec.is_open:
                # The chroma of H.264 needs even sizes.
                codec.height, codec.width = (n + n % 2 for n in image.shape[:2])
            frame = av.VideoFrame.from_ndarray(image, format="rgb24").reformat(
                codec.width,
                codec.height,
                "yuv420p",
                dst_colorspace="ITU709",
                dst_color_range=limited,
            )
            frame.pts, frame.time_base = round(time / TICK), TICK
            encode(frame)

        yield append
        encode(None)

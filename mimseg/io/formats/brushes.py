"""The run-length code of Label Studio's brush masks.

It packs the RGBA values of a whole picture, row by row, into a stream of bits. The header has the
number of values (32 bits), the bits in a value less one (5), and four sizes of length fields less
one (4 each). Each record has a flag, the choice of length field (2 bits) and its length less one.
Then follows one value to repeat if the flag is set, and otherwise that many different values.
"""

import numpy as np

_LENGTH_BITS = (3, 4, 8, 16)
_LONGEST = 1 << _LENGTH_BITS[-1]


def encode(lengths: np.ndarray) -> list[int]:
    """Return the bytes for a mask, given the runs of its pixels, which start with a false one."""
    header = f"{4 * lengths.sum():032b}{7:05b}" + "".join(f"{n - 1:04b}" for n in _LENGTH_BITS)
    records = [
        f"111{min(_LONGEST, length - start) - 1:016b}{255 * (i % 2):08b}"
        for i, length in enumerate((4 * lengths).tolist())
        for start in range(0, length, _LONGEST)
    ]
    bits = np.frombuffer("".join([header, *records]).encode(), np.uint8) - ord("0")
    return np.packbits(bits).tolist()


def decode(data: list[int], size: tuple[int, int]) -> np.ndarray:
    """Return the (H, W) pixels that are at least half as opaque as the most opaque one."""
    bits = np.unpackbits(np.frombuffer(bytes(list(data)), np.uint8))
    text, place = (bits + ord("0")).tobytes(), 0

    def advance(n_bits: int) -> slice:
        nonlocal place
        if (place := place + n_bits) > len(bits):
            raise ValueError("its brush mask is cut short")
        return slice(place - n_bits, place)

    def number(n_bits: int) -> int:
        return int(text[advance(n_bits)], 2)

    if number(32) != 4 * size[0] * size[1] or number(5) != 7:
        raise ValueError(f"its brush mask is not one of {size[1]} x {size[0]} pixels")
    length_bits = [number(4) + 1 for _ in range(4)]
    values, done = np.zeros(4 * size[0] * size[1], np.uint8), 0
    while done < len(values):
        repeats, length = number(1), number(length_bits[number(2)]) + 1
        part = values[done : done + length]
        part[:] = number(8) if repeats else np.packbits(bits[advance(8 * length)])[: len(part)]
        done += length
    opacity = values[3::4].reshape(size)
    return opacity > opacity.max() // 2
